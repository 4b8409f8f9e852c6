"""The roles that a parameter can have, by the names that the tables use."""

from . import arrays, attributes, code, inputs, memory, outputs
from .base import Filled, Role

ROLES: dict[str, type[Role]] = {
    "value": inputs.Value,
    "address": inputs.Address,
    "text": inputs.Text,
    "handle": inputs.HandleIn,
    "struct": inputs.StructIn,
    "device": memory.DeviceMemory,
    "host": memory.HostMemory,
    "image": memory.Image,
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
    "callback": code.Callback,
    "options": code.Options,
    "kernel-arguments": code.KernelArguments,
    "hidden": Filled,
}
