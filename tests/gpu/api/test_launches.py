"""Every form of launch, functions' attributes, occupancy and tensor maps."""

import ctypes
import struct

import numpy as np
import pytest
from gpu.api.recipes import dimensions, floats, run
from numpy.testing import assert_array_equal

import cu
from cu import DeviceAttribute as Attribute

pytestmark = pytest.mark.gpu
deprecated = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def test_each_dimension_reaches_the_kernel(ctx, module, stream):
    out = ctx.zeros(7, np.uint32)
    ctx.launch_kernel(module.get_function("shape"), 2, 3, 4, 5, 6, 7, 80, stream, [out])
    assert out.to_host().tolist() == [2, 3, 4, 5, 6, 7, 80]


def test_each_dimension_of_a_config_reaches_the_kernel(ctx, module, stream):
    out, done = ctx.zeros(7, np.uint32), ctx.event_create(cu.EventFlags.DISABLE_TIMING)
    completion = cu.LaunchAttributeValueLaunchCompletionEvent(event=done)
    config = cu.LaunchConfig(
        **dimensions((2, 3, 4), (5, 6, 7)),
        shared_mem_bytes=80,
        stream=stream,
        attrs=[
            cu.LaunchAttribute(priority=-1),
            cu.LaunchAttribute(launch_completion_event=completion),
        ],
    )
    ctx.launch_kernel_ex(config, module.get_function("shape"), [out])
    assert out.to_host().tolist() == [2, 3, 4, 5, 6, 7, 80]
    assert done.query()


def test_numpy_and_ctypes_values_arrive_intact(ctx, module):
    class Pair(ctypes.Structure):
        _fields_ = (("first", ctypes.c_short), ("second", ctypes.c_double))

    out = ctx.zeros(5, np.float64)
    values = np.int8(-3), ctypes.c_double(0.1), Pair(-300, 1e100), np.float32(2.5)
    run(ctx, module.get_function("mixed"), out, *values)
    assert out.to_host().tolist() == [-3, 0.1, -300, 1e100, 2.5]


@pytest.mark.parametrize(
    ("rest", "message"),
    [((), "takes 2"), ((np.int64(1),), "8 bytes.*takes 4"), ((1,), "Python int")],
)
def test_arguments_are_checked_against_the_kernel(ctx, add, rest, message):
    with pytest.raises(TypeError, match=message):
        run(ctx, add, ctx.zeros(1, np.int32), *rest)


def test_a_functions_attribute_allows_more_shared_memory(ctx, module):
    shape, out = module.get_function("shape"), ctx.zeros(7, np.uint32)
    attribute = cu.FunctionAttribute.MAX_DYNAMIC_SHARED_SIZE_BYTES
    with pytest.raises(cu.InvalidValueError):
        ctx.launch_kernel(shape, 1, 1, 1, 1, 1, 1, 60_000, None, [out])
    shape.set_attribute(attribute, 60_000)
    shape.set_cache_config(cu.FuncCache.PREFER_SHARED)
    with pytest.deprecated_call():
        shape.set_shared_mem_config(cu.SharedConfig.FOUR_BYTE_BANK_SIZE)
    ctx.launch_kernel(shape, 1, 1, 1, 1, 1, 1, 60_000, None, [out])
    assert out.to_host()[6] == shape.get_attribute(attribute) == 60_000


def test_parameters_are_laid_out_as_in_c(module):
    found = [module.get_function("mixed").get_param_info(i) for i in range(5)]
    assert found == [(0, 8), (8, 1), (16, 8), (24, 16), (40, 4)]


@deprecated
@pytest.mark.parametrize("form", ["plain", "attribute", "multi-device"])
def test_a_cooperative_grid_synchronizes(ctx, module, stream, form):
    reverse = module.get_function("reverse")
    data = ctx.to_device(np.arange(1024, dtype=np.int32))
    sizes = dimensions((16, 1, 1), (64, 1, 1))
    if form == "plain":
        ctx.launch_cooperative_kernel(reverse, 16, 1, 1, 64, 1, 1, 0, stream, [data])
    elif form == "attribute":
        attrs = [cu.LaunchAttribute(cooperative=1)]
        config = cu.LaunchConfig(**sizes, stream=stream, attrs=attrs)
        ctx.launch_kernel_ex(config, reverse, [data])
    else:
        launch = cu.LaunchParams(
            function=reverse, **sizes, stream=stream, kernel_params=[data]
        )
        cu.launch_cooperative_kernel_multi_device([launch])
    assert_array_equal(data.to_host(), np.arange(1024)[::-1])


@deprecated
def test_the_oldest_launches_take_their_arguments_piece_by_piece(ctx, module, stream):
    scale, data = module.get_function("scale"), ctx.to_device(floats(12))
    scale.set_block_shape(4, 1, 1)
    scale.set_shared_size(0)
    ctx.param_setv(scale, 0, struct.pack("Q", data.ptr.value))
    ctx.param_setf(scale, 8, 0.5)
    ctx.param_seti(scale, 12, 3)
    ctx.param_set_size(scale, 16)
    ctx.launch(scale)
    ctx.launch_grid(scale, 2, 1)
    ctx.launch_grid_async(scale, 3, 1, stream)
    ctx.synchronize()
    expected = floats(12)
    for count in (4, 8, 12):
        expected[:count] = expected[:count] * 0.5 + 3
    assert_array_equal(data.to_host(), expected)


def test_a_small_kernel_fills_a_multiprocessor(ctx, add):
    blocks = ctx.device.get_attribute(Attribute.MAX_THREADS_PER_MULTIPROCESSOR) // 256
    assert ctx.occupancy_max_active_blocks_per_multiprocessor(add, 256) == blocks
    with_flags = ctx.occupancy_max_active_blocks_per_multiprocessor_with_flags
    assert with_flags(add, 256) == blocks
    room = ctx.occupancy_available_dynamic_smem_per_block(add, blocks, 256)
    shared = ctx.device.get_attribute(Attribute.MAX_SHARED_MEMORY_PER_MULTIPROCESSOR)
    assert room == pytest.approx(shared // blocks, abs=1024)
    assert with_flags(add, 256, 2 * room) < blocks
    assert add.occupancy_max_active_blocks_per_multiprocessor(256) == blocks
    assert add.occupancy_available_dynamic_smem_per_block(blocks, 256) == room


@pytest.mark.parametrize(
    "suggest",
    [
        cu.Ctx.occupancy_max_potential_block_size,
        cu.Ctx.occupancy_max_potential_block_size_with_flags,
    ],
)
def test_a_callback_steers_the_suggested_block_size(ctx, add, suggest):
    assert suggest(ctx, add, block_size_limit=128).block_size == 128
    only_96 = suggest(ctx, add, lambda threads: 0 if threads == 96 else 1 << 20)
    assert only_96.block_size == 96


@pytest.fixture
def hopper(ctx, needs, nvcc):
    needs(Attribute.CLUSTER_LAUNCH)
    return ctx.module_load(nvcc("hopper"))


@pytest.fixture
def in_fours():
    size = cu.LaunchAttributeValueClusterDim(x=4, y=1, z=1)
    attrs = [cu.LaunchAttribute(cluster_dim=size)]
    return cu.LaunchConfig(**dimensions(grid=(8, 1, 1)), attrs=attrs)


def test_blocks_of_a_cluster_share_memory(ctx, hopper, in_fours):
    out = ctx.zeros(8, np.uint32)
    ctx.launch_kernel_ex(in_fours, hopper.get_function("next_in_cluster"), [out])
    assert out.to_host().tolist() == [1, 2, 3, 0, 5, 6, 7, 4]


def test_clusters_have_an_occupancy(ctx, hopper, in_fours):
    kernel = hopper.get_function("next_in_cluster")
    portable_size = 8
    assert ctx.occupancy_max_potential_cluster_size(kernel, in_fours) == portable_size
    blocks = ctx.device.get_attribute(Attribute.MULTIPROCESSOR_COUNT)
    blocks *= ctx.device.get_attribute(Attribute.MAX_BLOCKS_PER_MULTIPROCESSOR)
    assert 0 < ctx.occupancy_max_active_clusters(kernel, in_fours) <= blocks // 4


def test_a_kernel_loads_tiles_through_a_tensor_map(ctx, hopper):
    matrix, out = floats(32, 64), ctx.zeros((4, 16), np.float32)
    tiles = ctx.tensor_map_encode_tiled(
        cu.TensorMapDataType.FLOAT32,
        ctx.to_device(matrix),
        global_dim=[64, 32],
        global_strides=[matrix.strides[0]],
        box_dim=[16, 4],
        element_strides=[1, 1],
    )
    load = hopper.get_function("load_tile")
    run(ctx, load, out, tiles, np.int32(16), np.int32(8))
    assert_array_equal(out.to_host(), matrix[8:12, 16:32])
    ctx.tensor_map_replace_address(tiles, ctx.to_device(-matrix))
    run(ctx, load, out, tiles, np.int32(32), np.int32(1))
    assert_array_equal(out.to_host(), -matrix[1:5, 32:48])


def test_a_kernel_loads_pixels_through_an_im2col_map(ctx, hopper):
    images, out = floats(2, 12, 8), ctx.zeros((8, 8), np.float32)
    columns = ctx.tensor_map_encode_im2col(
        cu.TensorMapDataType.FLOAT32,
        ctx.to_device(images),
        global_dim=images.shape[::-1],
        global_strides=images.strides[1::-1],
        pixel_box_lower_corner=[0],
        pixel_box_upper_corner=[0],
        channels_per_pixel=8,
        pixels_per_column=8,
        element_strides=[1, 1, 1],
    )
    run(ctx, hopper.get_function("load_column"), out, columns, np.int32(7))
    assert_array_equal(out.to_host(), images.reshape(24, 8)[7:15])


def test_a_wide_map_with_a_replaced_address_is_as_if_encoded_anew(ctx, needs):
    needs(Attribute.TENSOR_MAP_ACCESS_SUPPORTED)

    def encode(images):
        return ctx.tensor_map_encode_im2col_wide(
            cu.TensorMapDataType.FLOAT32,
            images,
            global_dim=[32, 12, 2],
            global_strides=[128, 1536],
            pixel_box_lower_corner_width=0,
            pixel_box_upper_corner_width=0,
            channels_per_pixel=32,
            pixels_per_column=8,
            element_strides=[1, 1, 1],
            mode=cu.TensorMapIm2colWideMode.W,
            swizzle=cu.TensorMapSwizzle.SWIZZLE_128B,
        )

    first, second = (ctx.zeros((2, 12, 32), np.float32) for _ in range(2))
    wide = encode(first)
    assert wide != encode(second)
    ctx.tensor_map_replace_address(wide, second)
    assert wide == encode(second)


def test_occupancy_counts_large_shared_memory_as_a_launcher_would(ctx):
    ptx = (
        ".version 7.0\n.target sm_70\n.address_size 64\n.visible .entry idle() { ret; }"
    )
    most = ctx.device.get_attribute(Attribute.MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)
    a, b, c = (ctx.module_load_data(ptx).get_function("idle") for _ in range(3))
    assert a.occupancy_max_active_blocks_per_multiprocessor(32, most) == 1
    assert b.occupancy_max_potential_block_size(lambda threads: most).block_size
    assert c.occupancy_available_dynamic_smem_per_block(1, 32) > 48 << 10
    with pytest.raises(ZeroDivisionError):
        a.occupancy_max_potential_block_size(lambda threads: 1 // 0)
