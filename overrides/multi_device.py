"""The one launch whose work goes to several streams, each named by a struct."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Literal

import cu
from cu import _ready as ready
from cu._deprecation import deprecated
from cu._kinds import KINDS, UINT32
from cu._uses import Uses
from genlib.override import replaces

_NAME = "cuLaunchCooperativeKernelMultiDevice"


@replaces("cuLaunchCooperativeKernelMultiDevice")
@deprecated("CUDA has deprecated cuLaunchCooperativeKernelMultiDevice")
def launch_cooperative_kernel_multi_device(
    launch_params_list: Sequence[cu.LaunchParams],
    flags: cu.MultiDeviceLaunchFlags | Literal[0] = 0,
) -> None:
    """Launches one kernel on each of several devices, so that they can cooperate."""
    array, launches = KINDS[cu.LaunchParams].pack(
        launch_params_list, "launch_params_list"
    )
    flags = cu.MultiDeviceLaunchFlags._check(flags, "flags")
    UINT32._check(flags, "flags")
    with ExitStack() as queued:
        for launch in launches:
            uses = Uses()
            uses.block(launch._block)
            queued.enter_context(uses.on(launch.stream, _NAME))
        ready.checked(getattr(ready, _NAME), array, len(launches), flags)
