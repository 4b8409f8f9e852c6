"""Pointers to memory, checked against the size that the call needs."""

from collections.abc import Iterable

from .base import Call, Phase, Role, Step


class _Memory(Role):
    """`size` is an expression for the bytes needed; `length` a parameter to fill."""

    is_resource = needs_uses = True
    _annotation: str

    def bind(self) -> None:
        self.life = f"{self.name}_span.life"
        if "apart" in self.entry:
            self.site.parameter(self.entry.text("apart"))
        if "length" in self.entry:
            self.site.claim(self.entry.text("length"), f"{self.name}_span.size")
        self.takes(self._annotation)

    def _span(self) -> str:
        raise NotImplementedError

    def _keywords(self, *names: str) -> str:
        return "".join(f", {name}=True" for name in names if self.entry.flag(name))

    def before(self, call: Call) -> Iterable[Step]:
        yield Phase.CONVERT, f"{self.name}_span = {self._span()}"
        if size := self.entry.text("size"):
            yield Phase.VERIFY, f"{self.name}_span.require({call.expression(size)})"

            if other := self.entry.text("apart"):
                arguments = f"{call.roles[other].name}_span, {call.expression(size)}"
                yield Phase.VERIFY, f"{self.name}_span.require_apart({arguments})"

    def passed(self, call: Call) -> str:
        return f"{self.name}_span.address"


class DeviceMemory(_Memory):
    keys = ("size", "writes", "anywhere", "apart")
    _annotation = "DeviceMemory"

    def _span(self) -> str:
        keywords = self._keywords("writes", "anywhere")
        return f"uses.device({self.name}, {self.label}{keywords})"


class HostMemory(_Memory):
    keys = ("size", "length", "writes")
    _annotation = "HostMemory"

    def _span(self) -> str:
        return f"uses.host({self.name}, {self.label}{self._keywords('writes')})"


class Image(_Memory):
    """PTX, a cubin or a fatbin."""

    keys = ("length",)
    _annotation = "str | HostMemory"

    def _span(self) -> str:
        return f"uses.span(checked_image({self.name}, {self.label}))"
