"""Modules, libraries, the JIT compiler and the linker."""

import os

import numpy as np
import pytest
from gpu.api.recipes import KERNELS, read, run

import cu

pytestmark = pytest.mark.gpu
PTX = cu.JitInputType.PTX
NAMES = {"add", "read_table", "shape", "mixed", "scale", "reverse"}
NAMES |= {"which_multiprocessor"}
BROKEN = (KERNELS / "callee.ptx").read_text().replace("mul.lo", "multiply")


def adds(ctx, function):
    data = ctx.to_device(np.arange(4, dtype=np.int32))
    run(ctx, function, data, np.int32(10), block=(4, 1))
    return data.to_host().tolist() == [10, 11, 12, 13]


@pytest.mark.parametrize("form", ["ptx", "cubin", "fatbin"])
def test_every_form_loads_from_a_file_and_from_memory(ctx, nvcc, form):
    path = nvcc("basic", form)
    with ctx.module_load(path) as module:
        assert adds(ctx, module.get_function("add"))
    assert adds(ctx, ctx.module_load_data(path.read_bytes()).get_function("add"))


def test_a_fat_binary_loads_as_such(ctx, nvcc):
    module = ctx.module_load_fat_binary(nvcc("basic", "fatbin").read_bytes())
    assert adds(ctx, module.get_function("add"))


def test_a_module_lists_its_functions(module):
    functions = module.enumerate_functions()
    assert {function.get_name() for function in functions} == NAMES
    assert module.get_function_count() == len(NAMES)
    assert functions[0].get_module() == module
    with pytest.raises(cu.NotFoundError):
        module.get_function("absent")


def test_a_function_is_loaded_on_request(module):
    function = module.enumerate_functions()[0]
    function.load()
    assert function.is_loaded() is cu.FunctionLoadingState.LOADED
    mode = os.environ.get("CUDA_MODULE_LOADING", "LAZY")
    assert cu.module_get_loading_mode().name == f"{mode}_LOADING"


def test_a_global_is_shared_with_the_kernels(ctx, module):
    table, nbytes = module.get_global("table")
    assert (nbytes, read(ctx, table, 4).tolist()) == (16, [2, 3, 5, 7])
    ctx.memset_d32(table + 8, 1)
    out = ctx.zeros(4, np.int32)
    run(ctx, module.get_function("read_table"), out, block=(4, 1))
    assert out.to_host().tolist() == [2, 3, 1, 1]


def test_the_compiler_reports_its_work(ctx, nvcc):
    options = cu.JitOptions({cu.JitOption.LOG_VERBOSE: 1})
    # The driver has nothing to say about text that is in its cache.
    unseen = f"{nvcc('basic', 'ptx').read_text()}// {os.urandom(8).hex()}\n"
    assert adds(ctx, ctx.module_load_data_ex(unseen, options).get_function("add"))
    assert "registers" in options.info_log
    assert options.wall_time > 0
    assert options.error_log == ""


@pytest.mark.parametrize(
    "load",
    [
        cu.Ctx.module_load_data,
        cu.Ctx.module_load_data_ex,
        lambda ctx, text: ctx.link_create().add_data(PTX, text),
    ],
)
def test_bad_ptx_raises_with_the_compilers_log(ctx, load):
    with pytest.raises(cu.InvalidPtxError, match="line 9") as caught:
        load(ctx, BROKEN)
    assert "multiply" in caught.value.log


def test_the_linker_joins_text_and_a_file(ctx):
    options = cu.JitOptions({cu.JitOption.LOG_VERBOSE: 1})
    with ctx.link_create(options) as link:
        link.add_data(PTX, (KERNELS / "caller.ptx").read_text(), "caller")
        link.add_file(PTX, KERNELS / "callee.ptx")
        cubin = link.complete()
    data = ctx.to_device(np.array([14], np.int32))
    run(ctx, ctx.module_load_data(cubin).get_function("triple_first"), data)
    assert data.to_host().tolist() == [42]
    assert "triple_first" in options.info_log


def test_a_failed_link_names_the_missing_symbol(ctx):
    link = ctx.link_create()
    link.add_file(PTX, KERNELS / "caller.ptx")
    with pytest.raises(cu.Error, match="Undefined reference to 'triple'"):
        link.complete()


@pytest.fixture
def library(ctx, nvcc):
    with ctx.library_load_from_file(nvcc("basic")) as loaded:
        yield loaded


def test_a_library_lists_its_kernels(library):
    kernels = library.enumerate_kernels()
    assert {kernel.get_name() for kernel in kernels} == NAMES
    assert library.get_kernel_count() == len(NAMES)
    assert kernels[0].get_library() == library


def test_a_library_runs_as_a_function_and_as_a_module(ctx, nvcc):
    library = ctx.library_load_data(
        nvcc("basic", "ptx").read_text(), {cu.JitOption.OPTIMIZATION_LEVEL: 1}
    )
    assert adds(ctx, ctx.kernel_get_function(library.get_kernel("add")))
    assert adds(ctx, ctx.library_get_module(library).get_function("add"))


def test_a_kernel_has_parameters_and_attributes(ctx, library):
    kernel, device = library.get_kernel("add"), ctx.device
    attribute = cu.FunctionAttribute.MAX_DYNAMIC_SHARED_SIZE_BYTES
    kernel.set_cache_config(cu.FuncCache.PREFER_SHARED, device)
    kernel.set_attribute(attribute, 60_000, device)
    assert kernel.get_attribute(attribute, device) == 60_000
    assert [kernel.get_param_info(i) for i in range(2)] == [(0, 8), (8, 4)]


def test_a_library_has_globals(ctx, library):
    table, nbytes = ctx.library_get_global(library, "table")
    assert (nbytes, read(ctx, table, 4).tolist()) == (16, [2, 3, 5, 7])


def test_a_managed_variable_is_seen_by_the_host(ctx, nvcc):
    library = ctx.library_load_from_file(nvcc("managed"))
    counter, _ = ctx.library_get_managed(library, "counter")
    run(ctx, ctx.kernel_get_function(library.get_kernel("count")), block=(2, 1))
    ctx.synchronize()
    assert counter.numpy(np.int32).tolist() == [42]
