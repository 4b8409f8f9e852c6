"""Calls C++ host functions. Start at `code`, which is what a generated module declares.

A `call` is checked and ordered as a launch is, and enters the embedded `library`, whose
`failures` become exceptions. Calls that may share state take `turns`.
`memory` has the arguments that the CPU touches, and `lists` the tables that it may.
`device_code` lets launchers use the library's own kernels and variables.
`unloading` ends a library that nothing needs any more.
"""
