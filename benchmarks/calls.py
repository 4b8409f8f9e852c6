"""Times every function of `cu` against its raw call, and every method against its function.

Run `python benchmarks/calls.py [PATTERN]`. It needs a C compiler and no GPU: the
stand-in driver returns at once, so what is left is the cost on the Python side.
Contenders take turns, and each figure is the least of its rounds. A function that
releases its argument cannot be repeated: it counts in the time of the one that creates.
"""

import argparse
import ctypes
import gc
import inspect
import re
import statistics
import sys
import timeit
import warnings
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from api.cases import Case
from api.images import word
from api.samples import Numbered, Sample, Samples
from api.surface import API, HEADER, METHODS, role_name
from cuda.bindings import driver
from standin.install import install

import cu
from genlib.emit.functions import allocates, call_of
from genlib.header.declarations import Shape

ROUNDS, SECONDS_A_ROUND = 21, 0.0005
LONG = 1000
_CONTEXT = 0xC0DE0
_BUFFERS = {"host", "image", "device"}
_COMPOUND = {
    *("array", "array-out", "two-call", "lent-array", "lent-bytes", "text-out"),
    *("attribute", "attribute-out", "options", "kernel-arguments"),
}


class Row(NamedTuple):
    name: str
    ours: float
    theirs: float

    @property
    def extra(self):
        return self.ours - self.theirs


class Everyday(Samples):
    """Small numbers, and handles that live in the context, as a program's do."""

    def __init__(self, ctx):
        super().__init__()
        self._ctx = ctx

    def number(self, ctype):
        return 4

    def handle(self, cls, size=8):
        ctx = self._ctx
        made = {cu.Ctx: ctx, cu.Device: ctx.device}.get(cls)
        if cls is cu.Stream:
            made = ctx.stream_create()
        elif made is None:
            made = cls._lend(
                super().handle(cls).expected.value, cls._resource_class(ctx._context())
            )
        return Sample(lambda: made, Numbered(cls, made._value), word(made._value, size))


def least(*statements):
    """Nanoseconds for each of `statements`, a pair of source and globals."""
    timers = [timeit.Timer(source, globals=names) for source, names in statements]
    counts = [max(1, int(SECONDS_A_ROUND * 3 / timer.timeit(3))) for timer in timers]
    rounds = [
        [timer.timeit(n) / n for timer, n in zip(timers, counts, strict=True)]
        for _ in range(ROUNDS)
    ]
    return [1e9 * min(times) for times in zip(*rounds, strict=True)]


def calling(callee, positional, keywords, **names):
    names |= {f"a{i}": value for i, value in enumerate(positional)} | keywords
    texts = [f"a{i}" for i in range(len(positional))] + [f"{k}={k}" for k in keywords]
    return f"{callee}({', '.join(texts)})", names


def function_call(case):
    return calling(f"cu.{case.function.__name__}", *case.arguments(), cu=cu)


def method_call(case, ctx):
    method, keywords = case.method(ctx)
    bound = inspect.signature(method).bind(**keywords)
    callee = f"self.{method.__name__}"
    return calling(callee, bound.args, bound.kwargs, self=method.__self__)


def raw_value(value, ctype):
    """`value` as the bindings like it best."""
    while ctype.shape is Shape.POINTER and not ctype.typedefs:
        ctype = ctype.inner
    names = (name for name in (*ctype.typedefs, ctype.name) if hasattr(driver, name))
    cls = getattr(driver, next(names, ""), None)
    if isinstance(value, dict | list):
        return [raw_value(each, ctype) for each in value]
    if isinstance(value, cu.Struct):
        if ctype.shape is Shape.VOID:
            return value._block.address
        return cls(_ptr=value._block.address)
    if isinstance(value, str):
        return value.encode()
    if callable(value):
        value = _NOTHING
    number = value._value if isinstance(value, cu.Handle) else value
    return cls(number) if cls else int(number) if isinstance(number, int) else number


_nothing = ctypes.CFUNCTYPE(None)(lambda: None)
_NOTHING = ctypes.cast(_nothing, ctypes.c_void_p).value


def raw_argument(case, c_name):
    role = case.roles[c_name]
    kind, value = role_name(role), case.given.get(case.python_name(c_name))
    if kind == "kernel-arguments":
        case.table = (ctypes.c_void_p * 2)(*map(ctypes.addressof, value))
        return ctypes.addressof(case.table)
    if kind == "options":
        return []
    if kind == "attribute":
        if cls := getattr(driver, role.ctype.inner.label, None):
            return cls()
        if case.name == "cuPointerSetAttribute":
            return raw_value(value, HEADER.functions["cuCtxDestroy"].parameters[0].type)
        if type(value) is int and not role.entry.flag("integer_by_value"):
            return driver.cuuint64_t(value)
        return value if type(value) is bool else raw_value(value, role.ctype)
    if value is not None:
        return raw_value(value, role.ctype)
    if kind in ("text-out", "array-out"):
        return (
            bytes(8)
            if kind == "text-out"
            else getattr(driver, role.ctype.inner.label)()
        )
    if "ption" in c_name:
        return 0 if role.ctype.shape is Shape.INTEGER else []
    image = case.arrives[c_name][0]
    data = image if isinstance(image, bytes) else image[0]
    if c_name == "dataSizes":
        return [4] * len(case.given["attributes"])
    return raw_value(int.from_bytes(data, "little"), role.ctype)


# The bindings take one element where C takes an array.
_ONE_ELEMENT = {
    *("cuGraphicsMapResources", "cuGraphicsUnmapResources"),
    *("cuMemBatchDecompressAsync", "cuTexRefSetBorderColor"),
}


def raw_call(case):
    """The bindings' call with its status checked. A list takes two, as it must."""
    function = getattr(driver, case.name)
    c_names = {name.rstrip("_").lower(): name for name in case.roles}
    wanted = [
        name.rstrip("_").lower() for name in inspect.signature(function).parameters
    ]
    if not c_names.keys() >= set(wanted):
        inputs = [n for n in case.roles if n in case.arrives and n not in case.results]
        c_names = dict(zip(wanted, inputs, strict=True))
    arguments = [raw_argument(case, c_names[name]) for name in wanted]
    if case.name in _ONE_ELEMENT:
        arguments = [a[0] if isinstance(a, list) else a for a in arguments]
    call, names = calling(f"driver.{case.name}", arguments, {}, driver=driver)
    outputs = len(function(*arguments)) - 1
    source = f"status, {'_, ' * outputs}= {call}\nif status: raise RuntimeError(status)"
    is_two_call = "two-call" in map(role_name, case.roles.values())
    return "\n".join([source] * (1 + is_two_call)), names


def time_calls(ctx, pattern):
    groups = {"plain": [], "others": [], "methods": []}
    untimed = []
    for name in filter(pattern.search, HEADER.functions):
        wrapper = API.wrappers.get(name)
        if wrapper is None or wrapper.releases or name in _UNREPEATABLE:
            untimed.append(name)
            continue
        try:
            case = Case(name, inputs=Everyday(ctx))
            statements = [function_call(case)]
            statements += [method_call(case, ctx)] if name in METHODS else []
            try:
                statements.append(raw_call(case))
            except Exception as error:
                untimed.append(f"{name} (no raw call: {error!r:.70})")
            ours, *rest = least(*statements)
        except Exception as error:
            untimed.append(f"{name} ({error!r:.90})")
            continue
        if name in METHODS:
            groups["methods"].append(Row(METHODS[name], rest.pop(0), ours))
        roles = set(map(role_name, wrapper.roles))
        is_plain = not (allocates(wrapper) or roles & _BUFFERS or name in _CREATES)
        groups["plain" if is_plain else "others"] += [Row(name, ours, t) for t in rest]
    return groups, untimed


_CREATES = {"cuStreamEndCapture", "cuCtxFromGreenCtx"}
_ENDS_ITS_ARGUMENT = {
    *("cuCtxDetach", "cuDevicePrimaryCtxRelease", "cuGraphDestroyNode"),
    *("cuMemFreeAsync", "cuUserObjectRelease", "cuDevicePrimaryCtxReset"),
    "cuGraphRetainUserObject",
}
# Releasing these pops the whole stack of contexts, which in this driver has no bottom.
_MAKES_A_CONTEXT = {"cuCtxCreate", "cuGLCtxCreate", "cuVDPAUCtxCreate"}
# Thousands of pushes would leave a stack that slows `cuCtxSetCurrent`.
_UNREPEATABLE = {*_ENDS_ITS_ARGUMENT, *_MAKES_A_CONTEXT, "cuCtxPushCurrent"}


def time_conversions(ctx):
    samples = Everyday(ctx)
    graph, ptr = ctx.graph_create(), samples.handle(cu.DevicePtr).make()
    nodes = [samples.handle(cu.GraphNode).make() for _ in range(LONG)]
    names = {
        "cu": cu,
        "driver": driver,
        "graph": graph,
        "nodes": nodes,
        "ptr": ptr,
        "raw_graph": driver.CUgraph(graph.value),
        "raw_nodes": [driver.CUgraphNode(node.value) for node in nodes],
        "raw_ptr": driver.CUdeviceptr(ptr.value),
        "ours": cu.ArrayDescriptor(width=4),
        "theirs": driver.CUDA_ARRAY_DESCRIPTOR(),
        "operations": [cu.AtomicOperation(0)] * LONG,
        "raw_operations": [driver.CUatomicOperation(0)] * LONG,
        "device": ctx.device,
        "raw_device": driver.CUdevice(0),
    }
    contests = {
        "read a field": ("ours.width", "theirs.Width"),
        "write a field": ("ours.width = 4", "theirs.Width = 4"),
        "an empty struct": ("cu.Memcpy3D()", "driver.CUDA_MEMCPY3D()"),
        "a struct of 3 numbers": (
            "cu.ArrayDescriptor(width=4, height=4, num_channels=1)",
            "d = driver.CUDA_ARRAY_DESCRIPTOR(); d.Width = d.Height = 4; d.NumChannels = 1",
        ),
        "a 2D copy, built and run": (
            "cu.memcpy_2d(cu.Memcpy2D(src_device=ptr, dst_device=ptr, width_in_bytes=4, height=4))",
            "c = driver.CUDA_MEMCPY2D(); c.srcDevice = c.dstDevice = raw_ptr\n"
            "c.srcMemoryType = c.dstMemoryType = driver.CUmemorytype.CU_MEMORYTYPE_DEVICE\n"
            "c.WidthInBytes = c.Height = 4; driver.cuMemcpy2D(c)",
        ),
        f"{LONG} handles in": (
            "cu.graph_add_empty_node(graph, nodes)",
            f"driver.cuGraphAddEmptyNode(raw_graph, raw_nodes, {LONG})",
        ),
        f"{LONG} enums in, and as many out": (
            "cu.device_get_host_atomic_capabilities(operations, device)",
            f"driver.cuDeviceGetHostAtomicCapabilities(raw_operations, {LONG}, raw_device)",
        ),
    }
    rows = [
        Row(name, *least(*((source, names) for source in sources)))
        for name, sources in contests.items()
    ]
    return [*rows, time_long_result(names)]


def time_long_result(names):
    wire = install().wire
    wire.idle(_CONTEXT, count=LONG)
    raw = (
        f"driver.cuGraphGetNodes(raw_graph); driver.cuGraphGetNodes(raw_graph, {LONG})"
    )
    times = least(("cu.graph_get_nodes(graph)", names), (raw, names))
    wire.idle(_CONTEXT)
    return Row(f"{LONG} handles out", *times)


def show(title, rows, columns, worst):
    print(f"\n{title}\n\n| | {columns[0]}, ns | {columns[1]}, ns | more, ns | ratio |")
    print("| --- | ---: | ---: | ---: | ---: |")
    for row in sorted(rows, key=lambda row: -row.extra)[:worst] if worst else rows:
        figures = (f"{each:,.0f}" for each in (row.ours, row.theirs, row.extra))
        print(f"| {row.name} | {' | '.join(figures)} | {row.ours / row.theirs:.2f} |")


def median_extra(rows):
    return f"{statistics.median([row.extra for row in rows] or [0]):,.0f}"


def summary(rows, is_met=None):
    met = f"{sum(map(is_met, rows))} of " if is_met else ""
    return f"{met}{len(rows)}; the median is {median_extra(rows)} ns more."


def is_near_raw(row):
    return row.ours <= 1.15 * row.theirs or row.extra <= 100


def kind_of(name):
    """The first of the kinds of extra work that the function has."""
    wrapper = API.wrappers[name]
    roles, call = set(map(role_name, wrapper.roles)), call_of(wrapper)
    types = (p.type.target or p.type for p in wrapper.c.parameters)
    if wrapper.c.is_deprecated:
        return "deprecated, and so warns"
    if roles & _COMPOUND or any(ctype.name in API.structs for ctype in types):
        return "takes or gives a struct, an array or a typed attribute"
    if call.is_queued or call.is_tracked:
        return "queues or stores work that must be tracked"
    if "handle-out" in roles:
        return "returns a handle"
    return "numbers, enums, texts and handles only"


def show_kinds(rows):
    kinds = defaultdict(list)
    for row in rows:
        kinds[kind_of(row.name)].append(row)
    print("\n| function | meet the target | median, ns more |\n| --- | ---: | ---: |")
    for kind, each in sorted(kinds.items(), key=lambda pair: -len(pair[1])):
        met = f"{sum(map(is_near_raw, each))} of {len(each)}"
        print(f"| {kind} | {met} | {median_extra(each)} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", type=re.compile)
    parser.add_argument("--worst", type=int, default=10, help="rows to list of each")
    options = parser.parse_args()
    warnings.simplefilter("ignore", DeprecationWarning)
    install().wire.idle(_CONTEXT)
    gc.freeze()
    ctx = cu.Ctx(1)
    groups, untimed = time_calls(ctx, options.pattern)
    plain, others, methods = groups.values()
    met = summary(plain, is_near_raw)
    title = "Functions that create nothing and take no buffer, within 1.15x or 100 ns"
    show(f"{title}: {met}", plain, ("cu", "raw"), options.worst)
    show_kinds(plain)
    title = "The others, where `cu` also releases what it made and raw does not"
    show(f"{title}: {summary(others)}", others, ("cu", "raw"), options.worst)
    met = summary(methods, lambda row: row.extra <= 300)
    title = "Methods within 300 ns of their function"
    show(f"{title}: {met}", methods, ("method", "function"), options.worst)
    show("Structs and long lists", time_conversions(ctx), ("cu", "raw"), None)
    print(f"\nNot timed: {', '.join(untimed)}")


if __name__ == "__main__":
    main()
