"""Launches and descriptions that several files of tests use."""

from pathlib import Path

import numpy as np

import cu

KERNELS = Path(__file__).with_name("kernels")


def run(ctx, function, *arguments, grid=1, block=(1, 1), stream=None):
    ctx.launch_kernel(function, grid, 1, 1, *block, 1, 0, stream, arguments)


def dimensions(grid=(1, 1, 1), block=(1, 1, 1)):
    """The six fields that every struct for a launch has."""
    names = [f"{part}_dim_{axis}" for part in ("grid", "block") for axis in "xyz"]
    return dict(zip(names, (*grid, *block), strict=True))


def kernel_node(function, *arguments, threads=1, form=cu.KernelNodeParams):
    sizes = dimensions(block=(threads, 1, 1))
    return form(func=function, kernel_params=arguments, **sizes)


def write_value(address, value):
    write = cu.StreamMemOpWriteValueParams(address=address, value=value)
    return cu.StreamBatchMemOpParams(write_value=write)


def read(ctx, ptr, count, dtype=np.int32):
    host = np.empty(count, dtype)
    ctx.memcpy_dtoh(host, ptr, host.nbytes)
    return host


def floats(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def float_array(width, height=0, depth=0, flags=0):
    return cu.Array3DDescriptor(
        width=width,
        height=height,
        depth=depth,
        format=cu.ArrayFormat.FLOAT,
        num_channels=1,
        flags=flags,
    )


def _rows(image):
    return {"width_in_bytes": image[0].nbytes, "height": len(image)}


def upload(ctx, array, image):
    pitch = image.strides[0]
    ctx.memcpy_2d(
        cu.Memcpy2D(src_host=image, src_pitch=pitch, dst_array=array, **_rows(image))
    )


def download(ctx, array, like):
    image, pitch = np.zeros_like(like), like.strides[0]
    ctx.memcpy_2d(
        cu.Memcpy2D(src_array=array, dst_host=image, dst_pitch=pitch, **_rows(image))
    )
    return image


def array_of(ctx, image, flags=0):
    array = ctx.array_3d_create(float_array(*image.shape[::-1], flags=flags))
    upload(ctx, array, image)
    return array
