"""C values as Python objects. Start at `codecs`.

A codec stores one type of value in a `block` of memory; `texts`, `counted`, `callbacks`
and `handle_codec` add more codecs. `struct_base` with `fields`, `handle_base` and
`pointer` are the bases of the generated classes. `unowned` holds a new object until it has
its handle, and `releasers` tells how it goes.
"""
