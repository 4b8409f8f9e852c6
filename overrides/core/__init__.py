"""What the generated functions stand on. It is copied into the package as it is.

It imports nothing generated but the header's facts, `cu._header` and `cu._enums`. Each
folder imports only those before it: `driver`, `lifetime`, `abi`, `interop`, `order`,
`arguments`.
"""
