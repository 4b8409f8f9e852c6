"""An enum that only a template parameter has is in the module, and names an instance."""

from enum import IntEnum

import pytest
from host.conftest import CALLED, ON_THE_STANDIN

from genlib.kernels import Request, Text, build
from genlib.kernels.compilers.symbols import demangle
from genlib.kernels.emit.module import module_text

SOURCE = """
enum class Mode { Sum, Max = 4 };
typedef enum { Up, Down = -1 } Way;
struct Config { enum Size : char { Small, Large }; };
enum Shared { A, B };
enum class Unused { X };
using Count = unsigned;
namespace ns {
enum class Order { Rows, Columns };
template <Order O> __global__ void walk(float *y) { *y = int(O); }
}
namespace { enum Hidden { H0, H1 }; }
template <Mode M = Mode::Sum> __global__ void fold(float *y) { *y = int(M); }
template <class T, T Value, Count N, Way W, Config::Size S, Hidden H>
__global__ void mixed(T *y) { *y = Value + N + W + S + H; }
template <Shared S> __global__ void both(float *y) { *y = S; }
__global__ void plain(Shared s) {}
#if 0
template <Missing M> __global__ void absent() {}
#endif
"""


def enums_of(namespace):
    classes = (each for each in namespace.values() if isinstance(each, type))
    return {
        c.__name__: {m.name: m.value for m in c}
        for c in classes
        if IntEnum in c.__bases__
    }


@pytest.fixture
def launched(ctx, driver):
    def launch(launcher):
        launcher(None, grid=1, block=1, stream=ctx.stream_create())
        return demangle(driver.launches[-1][0])

    return launch


@pytest.mark.parametrize("prelude", ["", "#include <vector>\n"], ids=["nvrtc", "nvcc"])
def test_a_loaded_module_has_them(load_once, launching, launched, prelude):
    module = load_once(source=prelude + SOURCE, archs="compute_80")
    assert enums_of(vars(module)) == {
        "Mode": {"Sum": 0, "Max": 4},
        "Way": {"Up": 0, "Down": -1},
        "Config_Size": {"Small": 0, "Large": 1},
        "Shared": {"A": 0, "B": 1},
        "ns_Order": {"Rows": 0, "Columns": 1},
        "Hidden": {"H0": 0, "H1": 1},
    }
    assert "fold<(Mode)4>" in launched(module.fold[module.Mode.Max])
    assert "walk<(ns::Order)1>" in launched(module.ns_walk[module.ns_Order.Columns])
    rest = module.Way.Down, module.Config_Size.Large, module.Hidden.H1
    assert "(Way)-1, (Config::Size)1" in launched(module.mixed["int", 1, 2, *rest])


def test_a_generated_module_exports_them(toolkit, launching, launched):
    only = "fold<Mode::Max>", "fold<Mode::Sum>", "ns::walk<ns::Order::Columns>"
    text = module_text(build(Request((Text(SOURCE),), ("compute_80",), only)))
    exec(text, module := {"__name__": "stored"})
    assert {"Mode", "ns_Order"} <= set(module["__all__"])
    assert "fold<(Mode)4>" in launched(module["fold"][module["Mode"].Max])
    assert "walk<(ns::Order)1>" in launched(
        module["ns_walk"][module["ns_Order"].Columns]
    )


def test_a_host_template_takes_one(load_once, launching, ctx):
    source = """
        #define WITHOUT_STATE
        #include "runtime.h"
        namespace ns { enum class Side { left = -1, right = 1 }; }
        template <ns::Side S> int step(int by) { return int(S) * by; }
        int other(ns::Side side) { return int(side); }
    """
    settings = {"include_dirs": CALLED.parent, **ON_THE_STANDIN}
    alone = load_once(source=source, host="step", **settings)
    named = load_once(
        source=source, host=("step<ns::Side::right>", "other"), **settings
    )
    with ctx.current():
        assert alone.step[alone.ns_Side.left](3) == -3
        assert named.step[named.ns_Side.right](3) == 3
        assert named.step[named.Side.left](3) == -3
