"""Pointers to memory, checked against the size that the call needs."""

from collections.abc import Iterable

from ..types.scalars import access_keyword
from .base import CallPlan, Phase, Role, Step


class _Memory(Role):
    """`size` is an expression for the bytes needed. `length` is a parameter to fill in."""

    is_resource = True
    _annotation: str

    def bind(self) -> None:
        self.resource = f"{self.name}_span.resource"
        if "apart" in self.entry:
            self.context.parameter(self.entry.text("apart"))
        if "length" in self.entry:
            self.context.claim(self.entry.text("length"), f"{self.name}_span.size")
        self.takes(self._annotation)

    def _span(self, call: CallPlan) -> str:
        raise NotImplementedError

    def _arguments(self, *flags: str) -> str:
        keywords = (f"{flag}=True" for flag in flags if self.entry.flag(flag))
        return ", ".join([self.name, self.label, *keywords]) + access_keyword(
            self.entry
        )

    def before(self, call: CallPlan) -> Iterable[Step]:
        yield Phase.CONVERT, f"{self.name}_span = {self._span(call)}"
        if size := self.entry.text("size"):
            yield Phase.VERIFY, f"{self.name}_span.use({call.expression(size)})"

            if other := self.entry.text("apart"):
                arguments = f"{call.roles[other].name}_span, {call.expression(size)}"
                yield Phase.VERIFY, f"{self.name}_span.require_apart({arguments})"

    def passed(self, call: CallPlan) -> str:
        return f"{self.name}_span.address"


class DeviceMemoryIn(_Memory):
    keys = ("size", "writes", "access", "anywhere", "apart")
    _annotation = "DeviceMemory"

    def _span(self, call: CallPlan) -> str:
        if not call.is_tracked:
            return f"span_on_device({self._arguments('writes')})"
        return f"accesses.device({self._arguments('writes', 'anywhere')})"


class HostMemoryIn(_Memory):
    keys = ("size", "length", "writes")
    _annotation = "HostMemory"

    def _span(self, call: CallPlan) -> str:
        maker = "accesses.host" if call.is_tracked else "span_on_host"
        return f"{maker}({self._arguments('writes')})"


class ImageIn(_Memory):
    """PTX, a cubin or a fatbin."""

    keys = ("length",)
    _annotation = "str | HostMemory"

    def _span(self, call: CallPlan) -> str:
        image = f"checked_image({self._arguments()})"
        return f"accesses.span({image})" if call.is_tracked else image
