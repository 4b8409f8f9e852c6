"""The roles that a parameter can have, by the names that the tables use."""

from . import arrays, attributes, code, inputs, memory, outputs
from .base import Filled, Role

ROLES: dict[str, type[Role]] = {
    "value": inputs.ValueIn,
    "address": inputs.AddressIn,
    "text": inputs.TextIn,
    "handle": inputs.HandleIn,
    "struct": inputs.StructIn,
    "device": memory.DeviceMemoryIn,
    "host": memory.HostMemoryIn,
    "image": memory.ImageIn,
    "out": outputs.Out,
    "in-out": outputs.InOut,
    "handle-out": outputs.HandleOut,
    "array": arrays.ArrayIn,
    "array-out": arrays.ArrayOut,
    "two-call": arrays.TwoCall,
    "lent-array": arrays.LentArray,
    "lent-bytes": arrays.LentBytes,
    "text-out": arrays.TextOut,
    "attribute": attributes.AttributeIn,
    "attribute-out": attributes.AttributeOut,
    "attributes-out": attributes.AttributesOut,
    "callback": code.CallbackIn,
    "options": code.OptionsIn,
    "kernel-arguments": code.KernelArgumentsIn,
    "hidden": Filled,
}
