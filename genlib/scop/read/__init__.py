"""Reads the regions of a C file into the small tree that `syntax` defines.

Start with `syntax`. The steps, in order::

    parse, pragmas      parse the file, and find its regions
    scope               what the function around a region does with its variables
    region              reads a region, with `statements` and `expressions`
    objects             gives each array, and each member of a struct, a variable
    aggregates, jumps   write copies of structs, `continue` and `return` in plainer terms

`fingerprint`, `overloads`, `clashes` and `symbols` find what the host file needs to be
built safely. The other modules serve these.
"""
