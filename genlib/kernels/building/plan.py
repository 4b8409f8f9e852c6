"""The settings that all sources of a build share, and the result for each source."""

from collections.abc import Mapping
from dataclasses import dataclass

from ...support.diagnostics import Failure
from ..compilers.flags import CompilerFlags
from ..compilers.toolkit import Toolkit
from ..program import Unit


@dataclass(frozen=True, slots=True)
class BuildPlan:
    """A request without its sources, checked and with the defaults filled in."""

    toolkit: Toolkit
    archs: tuple[str, ...]
    only: tuple[str, ...]
    flags: CompilerFlags
    shares_variables: bool = False
    host_templates: tuple[str, ...] = ()

    @property
    def lacks_for_nvcc(self) -> str:
        """What keeps nvcc from running, to follow the word "needs". Empty if it can run."""
        if not self.toolkit.has_nvcc:
            return self.toolkit.lacking("nvcc")
        has_gcc = self.toolkit.host_compiler or self.flags.has("ccbin")
        return "" if has_gcc else "gcc, which is not installed"


@dataclass(frozen=True, slots=True)
class BuildOutcome:
    unit: Unit
    matched: frozenset[str]
    """The names in `only` that stand for a kernel of this source."""
    rejected: Mapping[str, Failure]
    """The compiler's error for each template instance in `only` that it refused."""
    kernel_names: frozenset[str]
    """All of the source's kernels, chosen or not."""
    dependencies: frozenset[str]
