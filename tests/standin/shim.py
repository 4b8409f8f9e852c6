"""Builds the C side from the parsed header: each function hands its arguments to a hook."""

import ctypes
import hashlib
import re
import subprocess
import tempfile
from pathlib import Path

from genlib.header.declarations import Shape
from genlib.support.cache import cache_dir
from genlib.support.writer import replace_files

HOOK = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int, ctypes.POINTER(ctypes.c_void_p))

# Where a header declares several forms of a function, cuGetProcAddress tells them
# apart by version. These are from NVIDIA's cudaTypedefs.h.
SINCE = {
    "cuDeviceGetUuid_v2": 11040,
    "cuCtxCreate_v3": 11040,
    "cuCtxCreate_v4": 12050,
    "cuCtxGetDevice_v2": 13000,
    "cuCtxSynchronize_v2": 13000,
    "cuMemAdvise_v2": 12020,
    "cuMemPrefetchAsync_v2": 12020,
    "cuMulticastBindAddr_v2": 13010,
    "cuMulticastBindMem_v2": 13010,
    "cuStreamGetCtx_v2": 12050,
    "cuStreamGetCaptureInfo_v3": 12030,
    "cuStreamUpdateCaptureDependencies_v2": 12030,
    "cuEventElapsedTime_v2": 12080,
    "cuLaunchHostFunc_v2": 13010,
    "cuGraphGetEdges_v2": 12030,
    "cuGraphNodeGetDependencies_v2": 12030,
    "cuGraphNodeGetDependentNodes_v2": 12030,
    "cuGraphAddDependencies_v2": 12030,
    "cuGraphRemoveDependencies_v2": 12030,
    "cuGraphAddNode_v2": 12030,
    "cuGraphAddNode_v3": 13040,
    "cuGraphNodeSetParams_v2": 13040,
}

# The older forms that `cu` may call. Each hands over to the one that the model knows.
_OLDER = {
    "cuCtxCreate_v2": "return cuCtxCreate_v4(pctx, 0, flags, dev);",
    "cuCtxCreate_v3": "CUctxCreateParams p = {paramsArray, numParams};"
    "return cuCtxCreate_v4(pctx, &p, flags, dev);",
    "cuEventElapsedTime": "return cuEventElapsedTime_v2(pMilliseconds, hStart, hEnd);",
    "cuMemcpyBatchAsync": "*failIdx = -1; return cuMemcpyBatchAsync_v2("
    "dsts, srcs, sizes, count, attrs, attrsIdxs, numAttrs, hStream);",
    "cuMemcpy3DBatchAsync": "*failIdx = -1;"
    "return cuMemcpy3DBatchAsync_v2(numOps, opList, flags, hStream);",
}

_PRELUDE = """
int strcmp(const char *, const char *);
int (*standin_hook)(int, void **);
CUcontext standin_context;
size_t standin_count;
static unsigned long long idle_serial = 0x1000, idle_zeros[64];

/* A signal that came while the hook ran is sent again once that thread's call is over.
   If another thread sent it, it could end the hook, and ctypes would discard the exception. */
int raise(int);
static __thread int pending_signal;
void standin_signal(int number) { pending_signal = number; }
static int hand_over(int number, void **arguments) {
    int status = standin_hook(number, arguments);
    int signal = __sync_lock_test_and_set(&pending_signal, 0);
    if (signal) raise(signal);
    return status;
}
"""

_LOOKUP = """
static CUresult look_up(const char *symbol, void **found, int version) {
    *found = 0;
    if (version > RELEASE) return CUDA_ERROR_INVALID_VALUE;
    for (unsigned i = 0; i < sizeof entries / sizeof *entries; i++)
        if (!strcmp(entries[i].base, symbol) && entries[i].since <= version)
            *found = entries[i].function;
    return CUDA_SUCCESS;
}
"""


def build(loaded, release, without=()):
    """The path of a driver that speaks the header `loaded`.

    It exports only what the header `release` declares, less the functions `without`.
    """
    known = {function.symbol for function in loaded.header.functions.values()}
    exported = [
        function
        for function in release.functions.values()
        if function.name not in without and function.symbol in {*known, *_OLDER}
    ]
    older = [function for function in exported if function.symbol not in known]
    # Tests of a package for an older header use newer bindings, which ask for more.
    limit = 99999 if release is loaded.header else release.version
    source = f"{loaded.whole}#define RELEASE {limit}\n"
    source += _source(loaded.header, exported, older)
    symbols = "".join(f"{function.symbol}; " for function in exported)
    path = cache_dir("standin") / f"{hashlib.sha256(source.encode()).hexdigest()}.so"
    if not path.exists():
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "driver.c").write_text(source)
            Path(folder, "exports").write_text(
                f"{{ global: standin_*; {symbols}local: *; }};"
            )
            linker = "-Wl,-soname,libcuda.so.1,-Bsymbolic,--version-script=exports"
            command = ["cc", "-shared", "-fPIC", "-w", linker, "driver.c", "-o", "so"]
            subprocess.run(command, cwd=folder, check=True)
            replace_files({path: Path(folder, "so").read_bytes()})
    return path


def _source(header, exported, older):
    entries = "".join(
        f'{{"{name}", {SINCE.get(f.name, 0)}, (void *){f.symbol}}},\n'
        for f in sorted(exported, key=lambda f: SINCE.get(f.name, 0))
        for name in sorted({_base(f.name), _base(f.symbol)})
    )
    table = "static const struct { const char *base; int since; void *function; }"
    numbered = enumerate(header.functions.values())
    return "\n".join(
        [
            _PRELUDE,
            "static CUresult look_up(const char *, void **, int);",
            *(_function(header, function, number) for number, function in numbered),
            *map(_older_function, older),
            f"{table} entries[] = {{\n{entries}}};",
            _LOOKUP,
        ]
    )


def _older_function(function):
    prototype = function.prototype.replace(function.name, function.symbol, 1)
    return f"#undef {function.symbol}\n{prototype} {{ {_OLDER[function.symbol]} }}"


def _base(name):
    return re.sub(r"_v\d+$", "", name)


def _function(header, function, number):
    addresses = "".join(f"(void *)&{p.name}, " for p in function.parameters)
    forward = f"void *all[] = {{{addresses}0}}; return hand_over({number}, all);"
    if function.name == "cuGetProcAddress":
        # The bindings' own lookups ask for no status.
        body = f"if (symbolStatus) {{ *symbolStatus = 0; if (standin_hook) {{ {forward} }} }}"
        body += " return look_up(symbol, pfn, cudaVersion);"
    else:
        body = f"if (standin_hook) {{ {forward} }} {_idle(header, function)} return 0;"
    return f"{function.prototype} {{ {body} }}"


def _idle(header, function):
    """Without a hook, as in a benchmark, a function only gives valid outputs."""
    if function.name == "cuCtxGetCurrent":
        return "*pctx = standin_context;"
    if function.name == "cuDriverGetVersion":
        return "*driverVersion = CUDA_VERSION;"
    if function.name.endswith("GetParamInfo"):
        # Every kernel takes a pointer and an `int`.
        return (
            "*paramOffset = 0; *paramSize = paramIndex ? 4 : 8; return paramIndex == 2;"
        )
    if function.name == "cuGraphGetNodes":
        fill = "for (size_t i = 0; nodes && i < *numNodes; i++) nodes[i] = (void *)(i + 1);"
        return f"{fill} *numNodes = standin_count;"
    if function.name == "cuMemGetAddressRange":
        return "*pbase = dptr; *psize = 1;"
    lines = []
    for parameter in function.parameters:
        ctype = parameter.type
        if ctype.shape is not Shape.POINTER or ctype.typedefs or ctype.inner.const:
            continue
        inner = ctype.inner
        if inner.shape is Shape.ENUM:
            value = next(iter(header.enums[inner.name].members))
        elif inner.shape is Shape.POINTER and inner.inner.is_char:
            value = '"idle"'
        elif inner.label == "CUcontext":
            value = "standin_context"
        elif inner.shape is Shape.POINTER and not inner.typedefs:
            value = "(void *)idle_zeros"
        elif inner.label.startswith("CU") and inner.size == 8 and not inner.name:
            value = f"({inner.spelling})++idle_serial"
        elif inner.shape in (Shape.INTEGER, Shape.REAL):
            value = f"({inner.spelling}){0 if inner.is_char else 1}"
        else:
            continue
        lines.append(f"if ({parameter.name}) *{parameter.name} = {value};")
    return " ".join(lines)
