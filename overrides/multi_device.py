"""The one launch whose work goes to several streams, each named by a struct."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Literal

import cu
from cu._api import exec_deprecated as generated
from cu._deprecation import deprecated
from cu._kinds import sequence
from cu._uses import Uses
from genlib.override import replaces


@replaces("cuLaunchCooperativeKernelMultiDevice")
@deprecated("CUDA has deprecated cuLaunchCooperativeKernelMultiDevice", category=None)
def launch_cooperative_kernel_multi_device(
    launch_params_list: Sequence[cu.LaunchParams],
    flags: cu.MultiDeviceLaunchFlags | Literal[0] = 0,
) -> None:
    """Launches one kernel on each of several devices, so that they can cooperate."""
    launches = sequence(launch_params_list, "launch_params_list")
    with ExitStack() as queued:
        for number, launch in enumerate(launches):
            uses = Uses()
            uses.struct(cu.LaunchParams, launch, f"launch_params_list[{number}]")
            queued.enter_context(
                uses.on(launch.stream, "cuLaunchCooperativeKernelMultiDevice")
            )
        generated.launch_cooperative_kernel_multi_device(launches, flags)
