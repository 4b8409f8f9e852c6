"""Where the names that generated code uses, besides its own, come from."""

from .text import Import

_NAMES = {
    "collections.abc": "Callable Mapping Sequence",
    "ctypes": "string_at",
    "os": "PathLike",
    "typing": "Any ClassVar Final Literal NamedTuple overload",
    "._attribute_values": "Row integer_or kind_for",
    "._block": "new_tuple",
    "._callbacks": "Callback Pointed",
    "._context": "lock",
    "._counted": "Counted",
    "._deprecation": "deprecated warn_of warned",
    "._enum": "Enum Flag",
    "._error": "Error driver_error",
    "._explain": "OrNone explain newer_value shortage",
    "._fields": "Field Plain field",
    "._handle": "Constant Handle ValueHandle lock_of",
    "._images": "checked_image",
    "._kernel_arguments": "KernelArgument KernelArguments arguments_for",
    "._kinds": "ADDRESS DOUBLE FLOAT INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64 "
    "KINDS NO_ITEMS Converted Ordinals Repeated",
    "._lazy": "build_on_use",
    "._loader": "bindings",
    "._options": "JitCall JitOptionsLike Options log_of",
    "._pointer": "HostPtr Pointer",
    "._ready": "word",
    "._release": "poll reclaim waiting",
    "._spans": "DeviceMemory HostMemory Memory extent require_sizes",
    "._struct": "Opaque Struct hand_back updatable wrapped",
    "._tensor_maps": "tensor_extent",
    "._texts": "TEXT Bytes Characters characters text_in",
    "._uses": "Uses",
}

RUNTIME = {
    name: Import(module, name)
    for module, names in _NAMES.items()
    for name in names.split()
} | {
    "as_int": Import("operator", "index", "as_int"),
    # Their own names are those of the variables for parameters `device` and `host`.
    "span_on_device": Import("._spans", "device_span", "span_on_device"),
    "span_on_host": Import("._spans", "host_span", "span_on_host"),
    "ready": Import(".", "_ready", "ready"),
    "driver": Import(".", "_driver", "driver"),
}
