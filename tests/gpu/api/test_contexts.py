"""Primary, created and green contexts."""

import numpy as np
import pytest
from gpu.api import children
from gpu.api.recipes import run

import cu

pytestmark = pytest.mark.gpu
SM = cu.DevResourceType.SM


@pytest.fixture
def own(ctx):
    """A context that a test may change."""
    with cu.ctx_create(ctx.device, flags=cu.CtxFlags.SCHED_YIELD) as created:
        yield created


def test_the_stack_of_contexts_is_pushed_popped_and_set(ctx):
    assert cu.ctx_get_current() is None
    cu.ctx_push_current(ctx)
    assert cu.ctx_get_current() == ctx
    assert cu.ctx_pop_current() == ctx
    cu.ctx_set_current(ctx)
    assert cu.ctx_get_device() == ctx.device
    cu.ctx_set_current(None)
    assert cu.ctx_get_current() is None


def test_a_created_context_is_another_on_the_same_device(ctx, own):
    assert own.get_id() != ctx.get_id()
    assert own.get_device() == own.get_device_v2() == ctx.device
    assert own.get_api_version() >= 3020
    assert own.to_device(np.arange(3)).to_host().tolist() == [0, 1, 2]


def test_flags_are_read_and_changed(own):
    assert own.get_flags() & cu.CtxFlags.SCHED_MASK == cu.CtxFlags.SCHED_YIELD
    own.set_flags(cu.CtxFlags.SCHED_YIELD | cu.CtxFlags.SYNC_MEMOPS)
    assert cu.CtxFlags.SYNC_MEMOPS in own.get_flags()


def test_limits_and_the_cache_preference_are_kept(own):
    own.set_limit(cu.Limit.MALLOC_HEAP_SIZE, 16 << 20)
    own.set_cache_config(cu.FuncCache.PREFER_L1)
    assert own.get_limit(cu.Limit.MALLOC_HEAP_SIZE) == 16 << 20
    assert own.get_cache_config() is cu.FuncCache.PREFER_L1


def test_shared_memory_banks_are_four_bytes_wide(own):
    with pytest.deprecated_call():
        own.set_shared_mem_config(cu.SharedConfig.FOUR_BYTE_BANK_SIZE)
        assert own.get_shared_mem_config() is cu.SharedConfig.FOUR_BYTE_BANK_SIZE


def test_a_context_has_every_multiprocessor(ctx):
    count = ctx.device.get_attribute(cu.DeviceAttribute.MULTIPROCESSOR_COUNT)
    assert ctx.device.get_dev_resource(SM).sm.sm_count == count
    assert ctx.get_dev_resource(SM).sm.sm_count == count


def test_execution_affinity_is_all_or_unsupported(ctx):
    kind = cu.ExecAffinityType.SM_COUNT
    count = ctx.device.get_attribute(cu.DeviceAttribute.MULTIPROCESSOR_COUNT)
    assert isinstance(ctx.device.get_exec_affinity_support(kind), bool)
    assert ctx.get_exec_affinity(kind).sm_count.val == count


def test_an_event_orders_the_work_of_two_contexts(ctx, own):
    source, target = ctx.empty(1 << 20, np.int32), own.zeros(1 << 20, np.int32)
    ctx.memset_d32_async(source, 7, stream=ctx.stream_create())
    event = ctx.event_create()
    ctx.record_event(event)
    own.wait_event(event)
    own.memcpy_peer(target, own, source, ctx)
    own.synchronize_v2()
    assert (target.to_host() == 7).all()


def test_the_primary_context_is_active_while_retained(spawned):
    flags = cu.CtxFlags.SCHED_BLOCKING_SYNC
    states, inside = spawned(children.primary_states, flags)
    assert [state.active for state in states] == [False, True, False]
    assert states[1].flags & cu.CtxFlags.SCHED_MASK == flags
    assert inside & cu.CtxFlags.SCHED_MASK == flags


def test_a_reset_makes_the_primary_context_new(spawned):
    initial, changed, after = spawned(children.stack_sizes_around_a_reset, 2048)
    assert changed == 2048 != initial == after


def test_a_context_outlasts_an_attachment(spawned):
    assert spawned(children.current_after_attach_and_detach) == (True, [0, 1, 2])


@pytest.fixture
def green(ctx):
    groups, _ = cu.dev_sm_resource_split_by_count(
        ctx.device.get_dev_resource(SM), 8, limit=1
    )
    with cu.green_ctx_create(cu.dev_resource_generate_desc(groups), ctx.device) as made:
        yield made


def test_a_split_accounts_for_every_multiprocessor(ctx):
    whole = ctx.device.get_dev_resource(SM)
    groups, remainder = cu.dev_sm_resource_split_by_count(whole, 16)
    counts = [group.sm.sm_count for group in groups]
    assert set(counts) == {16}
    assert sum(counts) + remainder.sm.sm_count == whole.sm.sm_count


def test_a_green_context_runs_on_its_share_alone(green, nvcc):
    with green.get_ctx() as inner:
        kernel = inner.module_load(nvcc("basic")).get_function("which_multiprocessor")
        used = inner.zeros(4096, np.uint32)
        run(inner, kernel, used, grid=4096, stream=green.stream_create())
        assert len(set(used.to_host())) == green.get_dev_resource(SM).sm.sm_count == 8


def test_a_stream_knows_its_green_context(green, stream):
    inner = green.stream_create()
    assert inner.get_green_ctx() == inner.get_ctx_v2().green_ctx == green
    assert inner.get_green_ctx().get_id() == green.get_id()
    assert stream.get_green_ctx() is None


def test_events_order_work_into_and_out_of_a_green_context(ctx, green, stream):
    host, inner = ctx.pinned(1 << 20, np.int32), green.stream_create()
    data, before, after = ctx.empty(1 << 20, np.int32), *map(ctx.event_create, (0, 0))
    ctx.memset_d32_async(data, 9, stream=stream)
    before.record(stream)
    green.wait_event(before)
    ctx.memcpy_dtoh_async(host, data, stream=inner)
    green.record_event(after)
    after.synchronize()
    assert (host == 9).all()
