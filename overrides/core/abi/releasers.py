"""Which of the driver's releasers wait for the GPU, and which need the program's thread."""

from __future__ import annotations

from ..lifetime.release import BOUND
from ..lifetime.resource import Resource

PROMPT = {
    *("cuEventDestroy", "cuStreamDestroy", "cuGraphDestroy", "cuGraphExecDestroy"),
    *("cuTexObjectDestroy", "cuSurfObjectDestroy", "cuTexRefDestroy", "cuLinkDestroy"),
    *("cuMemPoolDestroy", "cuMemRelease", "cuMemAddressFree", "cuGreenCtxDestroy"),
    *("cuUserObjectRelease", "cuLogsUnregisterCallback", "cuCtxDestroy"),
    *("cuCoredumpDeregisterStartCallback", "cuCoredumpDeregisterCompleteCallback"),
    *("cuDeviceUnregisterAsyncNotification", "cuCtxDetach"),
}
"""These wait for no work but the object's own. Any other is taken to wait for all."""
THREAD_BOUND = {
    *("cuEGLStreamConsumerDisconnect", "cuEGLStreamProducerDisconnect"),
    "cuGraphicsUnregisterResource",
}
"""These use the graphics context that is current in the calling thread."""
_UNKNOWN_SIZE = BOUND // 8


def plan_release(resource: Resource, releaser: str) -> None:
    if releaser not in PROMPT:
        resource.release_waits, resource.nbytes = True, _UNKNOWN_SIZE
        resource.is_thread_bound = releaser in THREAD_BOUND
