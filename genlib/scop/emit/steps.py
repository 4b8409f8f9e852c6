"""Writes the kernel that runs many small launches, as steps with barriers between.

The host decides for each launch, from its grid, whether it becomes a step.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from ..schedule.kernels import ScheduledKernel
from ..schedule.plan import RegionPlan
from . import ctext
from .kernels import KernelText, LaunchParameter

_POSITION = re.compile(r"genlib::(?=threads?_[xyz]\(\))")
_QUEUE = "genlib_steps"


@dataclass(frozen=True)
class LoopingKernel:
    name: str
    members: list[KernelText]
    """The kernels that it can run. Their places here are their numbers."""
    depth: int
    """The most host loops around any of them."""

    @classmethod
    def of(
        cls, plan: RegionPlan, kernels: Mapping[ScheduledKernel, KernelText]
    ) -> Self | None:
        members = {kernel: text for kernel, text in kernels.items() if kernel.depth}
        # A thread that finds a stray subscript ends, and would never reach a barrier.
        if not members or plan.checks_subscripts:
            return None
        depth = max(kernel.depth for kernel in members)
        return cls(f"{plan.interface.name}_steps", [*members.values()], depth)

    def definitions(self) -> list[list[str]]:
        cases = [
            line
            for number, text in enumerate(self.members)
            for line in ctext.call(
                f"case {number}: return {text.name}_step",
                ["genlib_place", *map(_value_in_step, text.parameters)],
                ";",
            )
        ]
        visitor = f"[&](const genlib::Step<{self.depth}> &genlib_step, genlib::Place genlib_place)"
        body = [
            f"genlib::for_each_thread({_QUEUE}, {visitor} {{",
            *ctext.indent(ctext.block("switch (genlib_step.kernel)", cases)),
            "});",
        ]
        parameters = [
            f"const genlib::Steps<{self.depth}> {_QUEUE}",
            *self._shared_parameters(),
        ]
        head = [
            "__launch_bounds__(genlib::step_block * genlib::step_blocks_at_once)",
            *ctext.call(f"static __global__ void {self.name}", parameters),
        ]
        return [*map(_step_function, self.members), ctext.block(head, body)]

    def queue(self) -> list[str]:
        """The host's declaration of the queue of steps."""
        arguments = ["region", self.name, *self._shared_parameters().values()]
        return ctext.call(f"genlib::StepQueue<{self.depth}> {_QUEUE}", arguments, ";")

    def offer(
        self, text: KernelText, shape: list[str], counters: list[str], launch: list[str]
    ) -> list[str]:
        """Queues a step, or else runs the lines of `launch`."""
        if text not in self.members:
            return [self.interrupt(), *launch]
        step = [str(self.members.index(text)), *shape, f"{{{', '.join(counters)}}}"]
        return ctext.block(ctext.call(f"if (!{_QUEUE}.add", step, ")"), launch)

    def interrupt(self) -> str:
        """To precede a launch that cannot be a step."""
        return f"{_QUEUE}.interrupt();"

    def flush(self) -> str:
        return f"{_QUEUE}.flush();"

    def _shared_parameters(self) -> dict[str, str]:
        """The declaration of each parameter that all steps share, and its argument.

        No pointer is `const` or `__restrict__`, since what one step only reads, another
        may write, and no value may be kept across a barrier.
        """
        return {
            re.sub("^const |__restrict__ ", "", each.declaration): each.argument
            for text in self.members
            for each in text.parameters
            if isinstance(each.argument, str)
        }


def _value_in_step(parameter: LaunchParameter) -> str:
    if isinstance(parameter.argument, int):
        return f"genlib_step.counters[{parameter.argument}]"
    return parameter.name


def _step_function(text: KernelText) -> list[str]:
    # Behind `const`, nvcc may read through a cache that other blocks' stores pass by.
    parameters = [each.declaration.removeprefix("const ") for each in text.parameters]
    head = ctext.call(
        f"static __device__ __forceinline__ void {text.name}_step",
        ["[[maybe_unused]] genlib::Place genlib_place", *parameters],
    )
    return ctext.block(head, [_POSITION.sub("genlib_place.", x) for x in text.body])
