import gc
import warnings
from contextlib import suppress

import pytest

_MADE_UP = []
"""The recorder's contexts that handles with no owner keep. The model must not meet them, so
they are neither waited for nor released."""


@pytest.fixture
def recorder(standin):
    """The recorder in place of the model, with the context `HOME` current."""
    import cu
    from api.recorder import HOME, Recorder
    from cu._core.lifetime.backlog import settle
    from cu._core.lifetime.context_state import _contexts, lock

    known = set(_contexts)
    # A release on another thread must not push a context on one and pop it on the other.
    with lock:
        recorder = standin.wire.handler = Recorder()
    # This keeps the package from opening the context anew for each call.
    recorder.home = cu.Ctx.from_handle(HOME)
    recorder.calls.clear()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "CUDA has deprecated", DeprecationWarning)
        yield recorder
    recorder.replies.clear()
    recorder.destroy_user_objects()
    for device in recorder.devices.values():
        with suppress(ValueError):
            cu.device_primary_ctx_release(cu.Device.from_handle(device))
    recorder.home.close()
    gc.collect()
    settle()
    with lock:
        standin.wire.handler = standin
        _MADE_UP.extend(map(_contexts.pop, set(_contexts) - known))
    crashes, standin.wire.crashes = standin.wire.crashes, []
    assert not crashes
