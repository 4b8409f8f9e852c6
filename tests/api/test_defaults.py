"""What a call does when it is given no stream or no flags is something the driver takes."""

import inspect

import numpy as np
import pytest
from standin.wire import peek

import cu
from api.cases import Case
from api.surface import AVAILABLE, locate, needs
from cu._core.lifetime.backlog import settle

LEGACY = 1
BATCHES = [
    *("cuMemcpyBatchAsync", "cuMemcpy3DBatchAsync", "cuFabricCpyBatchAsync"),
    *("cuMemcpyWithAttributesAsync", "cuMemcpy3DWithAttributesAsync"),
    *("cuMemPrefetchBatchAsync", "cuMemDiscardBatchAsync"),
    "cuMemDiscardAndPrefetchBatchAsync",
]
IN_ORDER = [cu.MemcpyAttributes(src_access_order=cu.MemcpySrcAccessOrder.STREAM)]


@pytest.mark.parametrize("is_named", [False, True])
@pytest.mark.parametrize("name", [n for n in BATCHES if n in AVAILABLE])
def test_batch_never_arrives_on_the_legacy_stream(recorder, name, is_named):
    case = Case(name)
    case.given["stream"] = cu.Stream.LEGACY if is_named else None
    case.call()
    (arrival,) = recorder.calls_of(name)
    assert arrival.hStream > LEGACY
    settle()
    assert arrival.hStream in [a.hStream for a in recorder.calls_of("cuStreamDestroy")]


@pytest.mark.parametrize("flags", [None, 0, cu.StreamFlags.NON_BLOCKING])
@needs("cuMemcpyBatchAsync")
def test_batch_with_no_stream_runs_in_program_order(ctx, driver, flags):
    stream = None if flags is None else ctx.stream_create(flags)
    source, target = ctx.zeros(4, np.uint32), ctx.zeros(4, np.uint32)
    driver.order.clear()
    with driver.held():
        ctx.memset_d32_async(source, 7, stream=stream)
        ctx.memcpy_batch_async([target], [source], [16], IN_ORDER, [0])
        ctx.memset_d32_async(source, 9, stream=stream)
        assert target.to_host().tolist() == [7] * 4
    assert not list(driver.order.races)


@needs("cuMemcpyBatchAsync")
def test_batch_that_fails_leaves_no_stream_behind(ctx, driver, monkeypatch):
    monkeypatch.setattr(driver, "cuMemcpyBatchAsync", lambda a: 1)
    source, target = ctx.zeros(4, np.uint32), ctx.zeros(4, np.uint32)
    before = driver.live("CUstream")
    with pytest.raises(cu.InvalidValueError):
        ctx.memcpy_batch_async([target], [source], [16], IN_ORDER, [0])
    settle()
    assert driver.live("CUstream") == before


def test_launch_whose_config_has_no_stream_joins_the_capture(ctx, driver, monkeypatch):
    def launch(a):
        streams.append(peek(a.config + locate("CUlaunchConfig", "hStream")[0]))

    streams = []
    monkeypatch.setattr(driver, "cuLaunchKernelEx", launch, raising=False)
    function = ctx.module_load_data(".entry idle()").get_function("idle")
    stream, config = ctx.stream_create(), cu.LaunchConfig()
    with stream.capture():
        ctx.launch_kernel_ex(config, function)
    ctx.launch_kernel_ex(config, function)
    assert streams == [stream.value, LEGACY]
    assert config.stream is None


def test_launch_on_several_devices_needs_its_streams(recorder):
    case = Case("cuLaunchCooperativeKernelMultiDevice")
    case.given["launch_params_list"][1].stream = None
    with pytest.raises(ValueError, match=r"launch_params_list\[1\].stream` is not set"):
        case.call()


@pytest.mark.parametrize(
    ("function", "name"),
    [
        ("device_get_nv_sci_sync_attributes", "flags"),
        ("tensor_map_encode_im2col_wide", "swizzle"),
    ],
)
def test_parameter_whose_zero_is_refused_has_no_default(function, name):
    parameter = inspect.signature(getattr(cu, function)).parameters[name]
    assert parameter.default is parameter.empty
