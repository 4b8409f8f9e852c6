"""Structs own their bytes, and behave as Python values."""

import copy
import ctypes
import gc
import pickle
import struct
import weakref

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from standin.wire import letter, peek, poke

import cu
from api.samples import Samples, agrees, limits
from api.surface import API, HEADER, handle_class, locate, needs, struct_class
from cu._core.lifetime.backlog import settle
from genlib.header.declarations import Shape

OPAQUE = [record for record, each in API.structs.items() if not each.fields]
WITH_FIELDS = [record for record in API.structs if record not in OPAQUE]


def differences(value, image):
    memory = ctypes.create_string_buffer(bytes(value))
    return list(image.differences(ctypes.addressof(memory), type(value).__name__))


@pytest.mark.parametrize("record", WITH_FIELDS)
def test_each_field_is_stored_with_its_tag_and_count_and_read_back(recorder, record):
    for field in API.structs[record].fields:
        sample = Samples(field=field).struct(record)
        value = sample.make()
        assert field.name in sample.expected or "output=True" in field.python_type.codec
        assert not differences(value, sample.image)
        assert agrees(value, sample.expected), value


@pytest.mark.parametrize("record", WITH_FIELDS)
def test_copy_is_equal_and_outlives_its_original(recorder, record):
    sample = Samples().struct(record)
    value = sample.make()
    twin, shown = copy.copy(value), repr(value)
    assert twin == value != type(value)()
    assert twin != bytes(value)
    del value
    assert not differences(twin, sample.image)
    assert agrees(twin, sample.expected)
    assert repr(twin) == shown
    assert all(f"{name}=" in shown for name, v in sample.expected.items() if v)


def number_fields():
    for record in WITH_FIELDS:
        for field in API.structs[record].fields:
            offset, ctype = locate(record, field.c_path)
            is_number = ctype.shape in (Shape.INTEGER, Shape.REAL)
            if is_number and field.python_type.annotation in ("int", "float"):
                yield struct_class(record), field, offset, ctype


def numbers_of(ctype):
    if ctype.shape is Shape.REAL:
        return st.floats(width=8 * ctype.size, allow_nan=False)
    return st.integers(*limits(ctype))


NUMBER_FIELDS = list(number_fields())


@settings(max_examples=300)
@given(st.sampled_from(NUMBER_FIELDS), st.data())
def test_any_number_survives_bytes_copy_pickle_and_repr(chosen, data):
    cls, field, offset, ctype = chosen
    number = data.draw(numbers_of(ctype))
    value = cls(**{field.name: number})
    wanted = bytearray(len(bytes(value)))
    struct.pack_into(letter(ctype), wanted, offset, number)
    if field.tag:
        struct.pack_into("i", wanted, field.tag[0], field.tag[1])
    assert bytes(value) == wanted
    assert getattr(value, field.name) == number
    for twin in (copy.deepcopy(value), pickle.loads(pickle.dumps(value))):
        assert (type(twin), bytes(twin)) == (cls, wanted)
    assert f"{field.name}={number!r}" in repr(value) or not number


def test_number_that_does_not_fit_is_refused_and_changes_nothing():
    for cls, field, _, ctype in NUMBER_FIELDS:
        lowest, highest = limits(ctype)
        wrong = {lowest - 1: OverflowError, highest + 1: OverflowError, 1.0: TypeError}
        if ctype.shape is Shape.REAL:
            wrong = {1e300: OverflowError, "1": TypeError}
        for number, exception in wrong.items():
            value = cls()
            with pytest.raises(exception, match=f"`{field.name}`"):
                setattr(value, field.name, number)
            assert not any(bytes(value))
            with pytest.raises(exception, match=f"`{field.name}`"):
                cls(**{field.name: number})


def test_handle_field_refuses_another_class_and_a_closed_handle(recorder):
    for record in WITH_FIELDS:
        for field in API.structs[record].fields:
            if cls := handle_class(locate(record, field.c_path)[1]):
                closed = Samples().handle(cls, 4).make()
                closed.close()
                with pytest.raises(TypeError, match=f"`{field.name}`"):
                    struct_class(record)(**{field.name: cu.Module.from_handle(8)})
                if cls is not cu.Device:
                    with pytest.raises(ValueError, match=f"`{field.name}`"):
                        struct_class(record)(**{field.name: closed})


@settings(max_examples=60)
@given(st.sampled_from(OPAQUE), st.data())
def test_opaque_struct_is_its_bytes(record, data):
    cls, size = struct_class(record), HEADER.records[record].size
    payload = data.draw(st.binary(min_size=size, max_size=size))
    value = cls.from_bytes(payload)
    for twin in (value, copy.copy(value), pickle.loads(pickle.dumps(value))):
        assert (twin, hash(twin), bytes(twin)) == (value, hash(value), payload)
    with pytest.raises(ValueError, match=f"must be {size} bytes"):
        cls.from_bytes(payload[1:])


def test_misspelt_field_is_refused():
    with pytest.raises(TypeError, match=r"`widht`.*width"):
        cu.ArrayDescriptor(widht=1)
    with pytest.raises(AttributeError, match="widht"):
        cu.ArrayDescriptor().widht = 1
    with pytest.raises(TypeError):
        cu.ArrayDescriptor(1)


def test_padding_is_hidden():
    names = {name for record in WITH_FIELDS for name in dir(struct_class(record))}
    assert not [name for name in names if name.startswith(("reserved", "pad"))]


def test_nested_struct_is_a_view_that_outlives_its_parent():
    outer = cu.MemAccessDesc()
    location = outer.location
    location.id = 7
    assert outer.location.id == 7
    del outer
    others = [cu.MemAccessDesc(location=cu.MemLocation(id=9)) for _ in range(50)]
    assert (location.id, others[0].location.id) == (7, 9)


def test_assigned_struct_is_copied():
    location = cu.MemLocation(id=1)
    outer = cu.MemAccessDesc(location=location)
    location.id = 2
    assert outer.location.id == 1


def test_tag_that_is_given_wins_in_either_order():
    numa = cu.MemLocationType.HOST_NUMA
    assert cu.MemLocation(type=numa, id=1).type is numa
    assert cu.MemLocation(id=1, type=numa).type is numa


def test_another_case_of_a_union_cannot_be_read():
    params = cu.GraphNodeParams(memset=cu.MemsetNodeParamsV2(width=1))
    with pytest.raises(AttributeError, match="`kernel`"):
        _ = params.kernel


def test_count_follows_the_latest_array():
    config = cu.LaunchConfig(attrs=[cu.LaunchAttribute(priority=1)] * 3)
    offset, _ = locate("CUlaunchConfig", "numAttrs")
    for length in (1, 0):
        config.attrs = [cu.LaunchAttribute(priority=2)] * length
        assert struct.unpack_from("I", bytes(config), offset) == (length,)


def test_arrays_that_share_a_count_must_be_as_long(recorder):
    params = cu.ExtSemWaitNodeParams(
        ext_sem_array=[cu.ExternalSemaphore.from_handle(8)],
        params_array=[cu.ExternalSemaphoreWaitParams()] * 2,
    )
    with pytest.raises(ValueError, match="ext_sem_array"):
        cu.graph_add_external_semaphores_wait_node(cu.Graph.from_handle(8), (), params)


def test_pointer_field_keeps_its_memory_until_it_is_replaced():
    array = np.zeros(4)
    alive = weakref.ref(array)
    outer = cu.MemcpyNodeParams(copy_params=cu.Memcpy3D(src_host=array))
    del array
    gc.collect(0)
    assert outer.copy_params.src_host is alive() is not None
    outer.copy_params.src_host = None
    assert alive() is None


def test_handle_field_keeps_its_resource(recorder):
    event = cu.event_create()
    params = cu.EventRecordNodeParams(event=event)
    event.close()
    assert not recorder.calls_of("cuEventDestroy")
    del params
    settle()
    assert len(recorder.calls_of("cuEventDestroy")) == 1


def test_what_the_driver_writes_into_an_argument_appears_in_it(recorder):
    def add(a):
        offset, _ = locate("CUDA_MEM_ALLOC_NODE_PARAMS", "dptr")
        poke(a.nodeParams + offset, 0xABC000)
        poke(a.phGraphNode, 8)

    recorder.replies["cuGraphAddMemAllocNode"] = add
    params = cu.MemAllocNodeParams(bytesize=64)
    cu.graph_add_mem_alloc_node(cu.Graph.from_handle(8), (), params)
    assert params.dptr.value == 0xABC000


def test_array_that_the_driver_lends_is_copied_at_once(recorder):
    semaphores = (ctypes.c_uint64 * 2)(0x10, 0x20)

    def get(a):
        for path, value in (
            ("extSemArray", ctypes.addressof(semaphores)),
            ("numExtSems", 2),
        ):
            poke(a.params_out + locate("CUDA_EXT_SEM_WAIT_NODE_PARAMS", path)[0], value)

    recorder.replies["cuGraphExternalSemaphoresWaitNodeGetParams"] = get
    node = cu.GraphNode.from_handle(8)
    params = cu.graph_external_semaphores_wait_node_get_params(node)
    semaphores[:] = 0, 0
    assert [each.value for each in params.ext_sem_array] == [0x10, 0x20]


@pytest.mark.skipif(HEADER.version < 13050, reason="the field is newer")
@needs("cuMemSetMemPool")
def test_field_newer_than_the_bindings_reaches_the_driver(recorder):
    seen = []
    offset, _ = locate("CUmemLocation", "localized.localityDomainId")
    recorder.replies["cuMemSetMemPool"] = lambda a: seen.append(
        (peek(a.location, "i"), peek(a.location + offset, "B"))
    )
    localized = cu.MemLocationLocalized(locality_domain_id=9)
    pool = cu.MemoryPool.from_handle(8)
    kind = cu.MemAllocationType.PINNED
    cu.mem_set_mem_pool(cu.MemLocation(localized=localized), kind, pool)
    tags = HEADER.enums["CUmemLocationType"].members
    assert seen == [(tags["CU_MEM_LOCATION_TYPE_DEVICE_LOCALITY_DOMAIN"], 9)]
