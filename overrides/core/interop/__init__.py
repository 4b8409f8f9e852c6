"""Reads the arrays and streams of other libraries, none of which is ever imported.

`adapters` picks the reader for each class. PyTorch and CuPy have an adapter built on
`library`. All other arrays go by `protocols`, with `dlpack`. `dtypes` names their
element types, which `interface_types` and `dlpack_types` spell for the two protocols.
"""
