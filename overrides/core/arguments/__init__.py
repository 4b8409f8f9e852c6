"""Checks and converts the arguments of generated functions that are more than a value.

`memory` reduces any memory to a span, and `accesses` collects what one
call touches. `marks` has `cu.readonly` and its like. `reservation` knows what is mapped,
`byte_order` refuses big-endian data, and `side_stream` makes a stream for one call.
The other modules serve one sort of argument each.
"""
