"""`launch` for a `Function` or `Kernel` of a raw cubin."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import cu
from cu._launch.raw import launch_handle


class Function(cu.Function):
    @cached_property
    def _targets(self) -> dict[object, Any]:
        return {}

    @cached_property
    def _fast_paths(self) -> dict[object, Any]:
        return {}

    def launch(
        self,
        *args: cu.KernelArgument | cu.Strided,
        grid: cu.Dimensions | None = None,
        block: cu.Dimensions | None = None,
        shared: int = 0,
        stream: cu.StreamLike | None = None,
        cluster: cu.Dimensions | None = None,
        cooperative: bool = False,
        threads: cu.Dimensions | None = None,
    ) -> None:
        """Launches it as a generated launcher would, but knowing only the sizes of
        its parameters. So a scalar must say its type, as `np.float32(2)` does."""
        options = grid, block, shared, stream, cluster, cooperative, threads
        launch_handle(self, args, options)


class Kernel(cu.Kernel):
    @cached_property
    def _targets(self) -> dict[object, Any]:
        return {}

    @cached_property
    def _fast_paths(self) -> dict[object, Any]:
        return {}

    def launch(
        self,
        *args: cu.KernelArgument | cu.Strided,
        grid: cu.Dimensions | None = None,
        block: cu.Dimensions | None = None,
        shared: int = 0,
        stream: cu.StreamLike | None = None,
        cluster: cu.Dimensions | None = None,
        cooperative: bool = False,
        threads: cu.Dimensions | None = None,
    ) -> None:
        """`Function.launch`, in the context of the stream or of the first array."""
        options = grid, block, shared, stream, cluster, cooperative, threads
        launch_handle(self, args, options)
