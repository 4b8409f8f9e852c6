"""Where the names that generated code uses, besides its own, come from."""

from .text import Import

_NAMES = {
    "collections.abc": "Callable Mapping Sequence",
    "ctypes": "string_at",
    "os": "PathLike",
    "typing": "Any ClassVar Final Literal NamedTuple overload",
    "._callbacks": "Callback Pointed",
    "._cells": "Cell Cells Row kind_for",
    "._deprecation": "deprecated warn_of warned",
    "._enum": "Enum Flag",
    "._error": "Error driver_error",
    "._explain": "OrNone explain newer_value shortage",
    "._handle": "Constant Handle ValueHandle lock_of",
    "._images": "checked_image",
    "._kernel_arguments": "KernelArgument KernelArguments arguments_for",
    "._kinds": "ADDRESS DOUBLE FLOAT INT8 INT16 INT32 INT64 TEXT UINT8 UINT16 UINT32 "
    "UINT64 Bytes Characters Converted Ordinals Repeated",
    "._loader": "bindings",
    "._options": "JitCall JitOptionsLike Options log_of",
    "._pointer": "HostPtr Pointer",
    "._release": "poll reclaim waiting",
    "._spans": "DeviceMemory HostMemory Memory extent",
    "._struct": "Counted Field Opaque Plain Struct field new_tuple",
    "._tensor_maps": "tensor_extent",
    "._uses": "Uses require_sizes",
}

RUNTIME = {
    name: Import(module, name)
    for module, names in _NAMES.items()
    for name in names.split()
} | {
    "as_int": Import("operator", "index", "as_int"),
    "direct": Import(".", "_direct", "direct"),
    "driver": Import(".", "_driver", "driver"),
}
