"""Arrays, and the objects and deprecated references that kernels reach them by."""

import numpy as np
import pytest
from gpu.api.recipes import (
    KERNELS,
    array_of,
    download,
    float_array,
    floats,
    run,
    upload,
)
from numpy.testing import assert_allclose, assert_array_equal

import cu

pytestmark = [pytest.mark.gpu, pytest.mark.filterwarnings("ignore::DeprecationWarning")]
FLOAT = cu.ArrayFormat.FLOAT
IMAGE = floats(4, 8)


def test_an_array_gives_back_its_descriptor(ctx):
    flat = cu.ArrayDescriptor(width=8, height=4, format=FLOAT, num_channels=2)
    layered = float_array(8, 4, 3, cu.ArrayFlags.LAYERED)
    with ctx.array_create(flat) as array:
        assert array.get_descriptor() == flat
    assert ctx.array_3d_create(layered).get_descriptor_3d() == layered


def test_the_colour_plane_of_a_video_frame_is_half_as_wide(ctx):
    frame = cu.Array3DDescriptor(
        width=64, height=32, format=cu.ArrayFormat.NV12, num_channels=3
    )
    frame.flags = cu.ArrayFlags.VIDEO_ENCODE_DECODE | cu.ArrayFlags.SURFACE_LDST
    plane = ctx.array_3d_create(frame).get_plane(1).get_descriptor()
    assert (plane.width, plane.height, plane.num_channels) == (32, 16, 2)


def test_a_sparse_tile_has_64_kib(ctx, needs):
    needs(cu.DeviceAttribute.SPARSE_CUDA_ARRAY_SUPPORTED)
    desc = float_array(512, 512, flags=cu.ArrayFlags.SPARSE)
    for array in (ctx.array_3d_create(desc), ctx.mipmapped_array_create(desc, 2)):
        tile = array.get_sparse_properties().tile_extent
        assert tile.width * tile.height * tile.depth * 4 == 1 << 16


def test_an_array_gets_its_memory_later(ctx, needs, here, stream):
    needs(cu.DeviceAttribute.DEFERRED_MAPPING_CUDA_ARRAY_SUPPORTED)
    image = floats(256, 256)
    desc = float_array(256, 256, flags=cu.ArrayFlags.DEFERRED_MAPPING)
    array, mipmap = ctx.array_3d_create(desc), ctx.mipmapped_array_create(desc, 2)
    assert array.get_memory_requirements(ctx.device).size >= image.nbytes
    assert mipmap.get_memory_requirements(ctx.device).size >= image.nbytes * 5 // 4
    prop = cu.MemAllocationProp(type=cu.MemAllocationType.PINNED, location=here)
    prop.alloc_flags.usage = cu.MEM_CREATE_USAGE_TILE_POOL
    mapping = cu.ArrayMapInfo(
        array=array,
        mem_operation_type=cu.MemOperationType.MAP,
        mem_handle=ctx.mem_create(2 << 20, prop),
        device_bit_mask=1,
    )
    ctx.mem_map_array_async([mapping], stream)
    stream.synchronize()
    upload(ctx, array, image)
    assert_array_equal(download(ctx, array, image), image)


@pytest.fixture
def kernels(ctx, nvcc):
    return ctx.module_load(nvcc("textures"))


@pytest.fixture
def sampled(ctx, kernels):
    """Samples every texel of an `IMAGE`, `shift` texels to the right of its centre."""

    def sample(texture, shift):
        out, kernel = ctx.zeros(IMAGE.shape, np.float32), kernels.get_function("sample")
        run(ctx, kernel, out, texture, np.float32(shift), block=(8, 4))
        return out.to_host()

    return sample


@pytest.fixture
def mipmap(ctx):
    """Two levels, of tens and of twenties."""
    mipmap = ctx.mipmapped_array_create(float_array(8, 8), 2)
    upload(ctx, mipmap.get_level(0), np.full((8, 8), 10, np.float32))
    upload(ctx, mipmap.get_level(1), np.full((4, 4), 20, np.float32))
    return mipmap


@pytest.fixture
def pitched(ctx):
    """`IMAGE` with rows 512 bytes apart."""
    ptr = ctx.mem_alloc(4 * 512)
    ctx.memcpy_htod(ptr, np.pad(IMAGE, [(0, 0), (0, 120)]))
    return ptr


def resource_of(array):
    return cu.ResourceDesc(array=cu.ResourceDescArray(array=array))


def test_a_texture_interpolates_up_to_its_border(ctx, sampled):
    resource = resource_of(array_of(ctx, IMAGE))
    desc = cu.TextureDesc(
        address_mode=[cu.AddressMode.BORDER] * 3,
        filter_mode=cu.FilterMode.LINEAR,
        border_color=[100, 0, 0, 0],
    )
    padded = np.pad(IMAGE, [(0, 0), (0, 1)], constant_values=100)
    with ctx.tex_object_create(resource, desc) as texture:
        assert_allclose(sampled(texture, 0.5), (padded[:, :-1] + padded[:, 1:]) / 2)
        assert texture.get_resource_desc() == resource
        found = texture.get_texture_desc()
    # The driver uses the border colour, but does not give it back.
    assert found.filter_mode is cu.FilterMode.LINEAR
    assert found.address_mode == (cu.AddressMode.BORDER,) * 3


def test_a_texture_has_a_view(ctx, sampled):
    view = cu.ResourceViewDesc(
        format=cu.ResourceViewFormat.FLOAT_1X32, width=8, height=4
    )
    resource = resource_of(array_of(ctx, IMAGE))
    texture = ctx.tex_object_create(resource, cu.TextureDesc(), view)
    assert texture.get_resource_view_desc() == view
    assert_array_equal(sampled(texture, 0), IMAGE)


def test_a_texture_reads_pitched_memory(ctx, sampled, pitched):
    rows = cu.ResourceDescPitch2D(
        dev_ptr=pitched,
        format=FLOAT,
        num_channels=1,
        width=8,
        height=4,
        pitch_in_bytes=512,
    )
    texture = ctx.tex_object_create(cu.ResourceDesc(pitch_2d=rows), cu.TextureDesc())
    assert_array_equal(sampled(texture, 0), IMAGE)


def test_a_texture_reads_linear_memory(ctx, kernels, pitched):
    linear = cu.ResourceDescLinear(
        dev_ptr=pitched, format=FLOAT, num_channels=1, size_in_bytes=32
    )
    texture = ctx.tex_object_create(cu.ResourceDesc(linear=linear), cu.TextureDesc())
    out = ctx.zeros(8, np.float32)
    run(ctx, kernels.get_function("fetch"), out, texture, block=(8, 1))
    assert_array_equal(out.to_host(), IMAGE[0])


def test_a_texture_blends_the_levels_of_a_mipmap(ctx, kernels, mipmap):
    resource = cu.ResourceDesc(mipmap=cu.ResourceDescMipmap(mipmapped_array=mipmap))
    desc = cu.TextureDesc(
        flags=cu.TextureFlags.NORMALIZED_COORDINATES,
        mipmap_filter_mode=cu.FilterMode.LINEAR,
        max_mipmap_level_clamp=1,
    )
    texture, out = ctx.tex_object_create(resource, desc), ctx.zeros(1, np.float32)
    run(ctx, kernels.get_function("sample_level"), out, texture, np.float32(0.5))
    assert out.to_host().item() == pytest.approx(15, abs=0.1)


def test_a_kernel_rewrites_a_surface(ctx, kernels):
    array = array_of(ctx, IMAGE, cu.ArrayFlags.SURFACE_LDST)
    with ctx.surf_object_create(resource_of(array)) as surface:
        assert surface.get_resource_desc().array.array == array
        run(ctx, kernels.get_function("negate"), surface, block=(8, 4))
    assert_array_equal(download(ctx, array, IMAGE), -IMAGE)


@pytest.fixture
def references(ctx):
    return ctx.module_load(KERNELS / "references.ptx")


@pytest.fixture
def reference(references):
    return references.get_tex_ref("image")


@pytest.fixture
def texel(ctx, references):
    def sample(x, y):
        out = ctx.zeros(1, np.float32)
        run(ctx, references.get_function("sample"), out, np.float32(x), np.float32(y))
        return out.to_host().item()

    return sample


def test_a_texture_reference_samples_as_it_is_set(ctx, references, reference, texel):
    array = array_of(ctx, IMAGE)
    reference.set_array(array)
    reference.set_flags(cu.TextureFlags.NORMALIZED_COORDINATES)
    reference.set_filter_mode(cu.FilterMode.LINEAR)
    reference.set_address_mode(0, cu.AddressMode.BORDER)
    reference.set_border_color([0.25, 0.5, 0.75, 1])
    ctx.param_set_tex_ref(references.get_function("sample"), -1, reference)
    assert texel(0.5, 0.5) == IMAGE[1:3, 3:5].mean()
    assert texel(2, 0.5) == 0.25
    assert reference.get_array() == array
    assert reference.get_format() == (FLOAT, 1)
    assert reference.get_flags() is cu.TextureFlags.NORMALIZED_COORDINATES
    assert reference.get_filter_mode() is cu.FilterMode.LINEAR
    assert reference.get_address_mode(0) is cu.AddressMode.BORDER
    assert reference.get_border_color() == [0.25, 0.5, 0.75, 1]


def test_a_texture_reference_reads_pitched_memory(reference, texel, pitched):
    desc = cu.ArrayDescriptor(width=8, height=4, format=FLOAT, num_channels=1)
    reference.set_address_2d(desc, pitched, 512)
    assert texel(5.5, 2.5) == IMAGE[2, 5]


def test_a_created_texture_reference_is_bound_to_memory(ctx, pitched):
    with ctx.tex_ref_create() as reference:
        reference.set_format(cu.ArrayFormat.SIGNED_INT16, 2)
        assert reference.set_address(pitched) == 0
        assert reference.get_address() == pitched
        assert reference.get_format() == (cu.ArrayFormat.SIGNED_INT16, 2)


def test_a_texture_reference_keeps_its_mipmap_settings(reference, mipmap):
    reference.set_mipmapped_array(mipmap)
    reference.set_mipmap_filter_mode(cu.FilterMode.LINEAR)
    reference.set_mipmap_level_bias(0.5)
    reference.set_mipmap_level_clamp(0.25, 1)
    reference.set_max_anisotropy(4)
    assert reference.get_mipmapped_array() == mipmap
    assert reference.get_mipmap_filter_mode() is cu.FilterMode.LINEAR
    assert reference.get_mipmap_level_bias() == 0.5
    assert reference.get_mipmap_level_clamp() == (0.25, 1)
    assert reference.get_max_anisotropy() == 4


def test_a_kernel_paints_through_a_surface_reference(ctx, references):
    array = array_of(ctx, IMAGE, cu.ArrayFlags.SURFACE_LDST)
    canvas, expected = references.get_surf_ref("canvas"), IMAGE.copy()
    canvas.set_array(array)
    run(ctx, references.get_function("paint"), np.float32(-1), block=(3, 2))
    expected[:2, :3] = -1
    assert_array_equal(download(ctx, canvas.get_array(), IMAGE), expected)
