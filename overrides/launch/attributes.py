"""A launch's `attributes`, with its `cluster` and `cooperative`, as the driver's array."""

from __future__ import annotations

import ctypes
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any, TypeAlias

import cu
from cu._core.abi.struct_base import Struct, hand_back
from cu._core.lifetime.span import Need, spans_of
from cu._core.lifetime.stream_state import StreamState
from cu._core.order.calls import OrderedCall, Pending
from cu._core.type_names import type_name
from cu._structs import LaunchAttribute

from .dimensions import Triple, checked_triple

__all__ = ["LaunchAttributes"]

LaunchAttributes: TypeAlias = (
    Mapping[str, Any] | LaunchAttribute | Sequence[LaunchAttribute]
)
"""Values by the field names of `LaunchAttribute`, as in `{"priority": -1}`, or the structs.

`"pdl"` is short for the field that allows a programmatic dependent launch.
"""

_PDL = "programmatic_stream_serialization_allowed"
_OUTPUT = "device_updatable_kernel_node"
"""The one attribute in which the driver gives something back."""


class AttributeArray:
    """Launch attributes in C memory, which a config may point to while this lives."""

    def __init__(
        self, attributes: Sequence[LaunchAttribute], output: Struct | None = None
    ) -> None:
        self._attributes, self._output = attributes, output
        needs: list[Need] = []
        parts = [LaunchAttribute._ready(a, "attributes", needs) for a in attributes]
        self._data = ctypes.create_string_buffer(b"".join(parts))
        self.address = ctypes.addressof(self._data) if parts else 0
        self.count = len(parts)
        # A window of memory is a hint to the cache. It is kept, and orders nothing.
        self.spans = [span.covering(span.start, span.start) for span in spans_of(needs)]
        values = _values_of(attributes)
        size = values.get("cluster_dim")
        self.cluster: Triple | None = size and (size.x, size.y, size.z)
        self.is_cooperative = bool(values.get("cooperative"))
        self.starts_early = bool(values.get(_PDL))
        self._has_output = _OUTPUT in values

    @cached_property
    def without_early_start(self) -> AttributeArray:
        others = [each for each in self._attributes if _name_of(each) != _PDL]
        return AttributeArray(others, self._output)

    def hand_back(self) -> None:
        """Gives the caller's structs what the driver wrote in a captured launch."""
        if self._has_output:
            hand_back(self._data, self._attributes)
            if self._output is not None:
                hand_back(bytes(_values_of(self._attributes)[_OUTPUT]), [self._output])


def attribute_array(attributes: Any, cluster: Any, cooperative: Any) -> AttributeArray:
    """Checks the three keywords of a launch."""
    cluster = None if cluster is None else checked_triple(cluster, "cluster")
    if attributes is None:
        return _constant_array((), cluster, bool(cooperative))
    # Only integers are remembered: 2.0 equals 2, and a handle must not be kept.
    if type(attributes) is dict and all(map(_is_integer, attributes.values())):
        return _constant_array(tuple(attributes.items()), cluster, bool(cooperative))
    return _array(attributes, cluster, bool(cooperative))


def would_overlap_other_streams(stream: StreamState, pending: Pending) -> bool:
    """Whether the call is captured, and will depend on a call of another stream.

    A programmatic dependent launch may overlap only its own stream's kernel. A graph
    has no streams, so there it could overlap any kernel that it depends on.
    """
    capture = pending.capture if isinstance(pending, OrderedCall) else None
    if capture is None:
        return False
    nodes = info.nodes if (info := stream.capture_info()) else ()
    if len(nodes) != 1:
        return bool(nodes)
    streams = (
        call.stream for call in reversed(capture.calls) if nodes[0] in call.nodes
    )
    return next(streams, stream) is not stream


_is_integer = int.__instancecheck__


@lru_cache(maxsize=256)
def _constant_array(
    items: tuple[tuple[str, int], ...], cluster: Triple | None, cooperative: bool
) -> AttributeArray:
    return _array(dict(items), cluster, cooperative)


def _array(given: Any, cluster: Triple | None, cooperative: bool) -> AttributeArray:
    attributes = [_attribute("cooperative", 1)] if cooperative else []
    if cluster:
        attributes.append(_attribute("cluster_dim", cluster))
    if isinstance(given, Mapping):
        attributes += [_attribute(name, value) for name, value in given.items()]
        return AttributeArray(attributes, given.get(_OUTPUT))
    if isinstance(given, list | tuple):
        for number, each in enumerate(given):
            attributes.append(LaunchAttribute._check(each, f"attributes[{number}]"))
    elif isinstance(given, LaunchAttribute):
        attributes.append(given)
    else:
        raise TypeError(
            "`attributes` must be a dict such as {'priority': -1}, a LaunchAttribute "
            f"or a list of them, not {type_name(given)}"
        )
    return AttributeArray(attributes)


def _attribute(key: str, value: Any) -> LaunchAttribute:
    name = _PDL if key == "pdl" else key
    field = LaunchAttribute._fields.get(name)
    if field is None or not field.tag:
        known = ", ".join(["pdl", *_names().values()])
        raise TypeError(f"`attributes` has no {key!r}; there are {known}")
    where = f"attributes[{key!r}]"
    if value is None:
        raise TypeError(f"`{where}` is None; leave it out")
    cls: Any = getattr(field.codec, "_cls", int)
    if issubclass(cls, Struct):
        value = _as_struct(cls, value, where)
    else:
        field.codec._check(value, where)
    return LaunchAttribute(**{name: value})


def _as_struct(cls: type[Struct], value: Any, name: str) -> Struct:
    """An event, or sizes like a grid's, stand for the struct that holds them."""
    fields: dict[str, Any] = {}
    if "event" in cls._fields and not isinstance(value, cls):
        fields = {"event": cu.Event._check(value, name)}
    elif "x" in cls._fields and not isinstance(value, cls):
        fields = dict(zip("xyz", checked_triple(value, name), strict=True))
    return cls(**fields) if fields else cls._check(value, name)


@lru_cache(maxsize=1)
def _names() -> dict[int, str]:
    """The field of `LaunchAttribute` for each id."""
    fields = LaunchAttribute._fields
    return {field.tag[1]: name for name, field in fields.items() if field.tag}


def _name_of(attribute: LaunchAttribute) -> str | None:
    return _names().get(attribute.id)


def _values_of(attributes: Sequence[LaunchAttribute]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for attribute in attributes:
        if name := _name_of(attribute):
            if name in values:
                raise ValueError(f"the launch attribute `{name}` is given twice")
            values[name] = getattr(attribute, name)
    return values


NO_ATTRIBUTES = AttributeArray(())
