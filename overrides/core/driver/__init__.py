"""Reaches the driver, and turns its failures into exceptions.

`loader` finds the library and cuda-bindings. `bindings` and `direct` are the two ways to
call it, and `older` steps in where the driver lacks an entry point. `errors` has the
exception classes, `status` makes one from a status, and `explain` finds the wrong argument
behind any other exception. `faults` tracks the errors after which a GPU is lost.
`interrupts`, `cells` and `waits` keep calls safe from, and open to, Ctrl-C.
"""
