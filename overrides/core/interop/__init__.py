"""Reads the arrays and streams of other libraries, none of which is ever imported.

`arrays` describes any array, through `dlpack` if need be.
"""
