"""Overrides are read, never run, and merged as source text."""

import re
import shutil

import black
import pytest
from generator.workshop import FIRST_LINE, to_do

from genlib.header.fetch import download
from genlib.support.diagnostics import Failure

HEADER = "CUresult cuPoke(int n);\nCUresult cuWidgetSpin(CUwidget widget, void *how);"
DESIGN = """\
class Ctx(cu.Ctx):
    @replaces("cuMemsetD32")
    def memset_d32(self, dst: cu.DevicePtr, value: int | float, count: int | None = None) -> None: ...
"""  # noqa: E501

# Valid Python in odd shapes. Each file gives `Stream` the method that it is named for.
ODD = {
    "tabs": "class Stream(cu.Stream):\n\tdef tabs(self):\n\t\tif self:\n\t\t\treturn 1\n",
    "narrow": 'class Stream(cu.Stream):\n def narrow(self):\n  return len("""\n""")\n',
    "one_line": "class Stream(cu.Stream): one_line = lambda self: 1; _other = 2\n",
    "semicolons": (
        "import cu; import math; _A = 1; _B = cu.CtxFlags(0)  # both\n"
        "class Stream(cu.Stream):\n"
        "    _x = 1; _y = math.pi\n"
        "    def semicolons(self): a = _A; return a + _B\n"
    ),
    "wrapped": (
        "class Stream(\n    cu.Stream,\n):\n    '''Dropped.'''\n    pass\n"
        "    def wrapped(self) -> '''cu.Stream | int''':\n"
        "        return len(['é', (cu\n.Event), f'{cu.Ctx.__name__}']) - 2"
    ),
    "guarded": (
        "try:\n    import cmath as _maths\nexcept ImportError:\n    _maths = None\n"
        "class Stream(cu.Stream):\n"
        "    def guarded(self):\n        return int(abs(_maths.exp(0)))\n"
    ),
    "shadowed": (
        "import time\nclass Stream(cu.Stream):\n    def shadowed(self):\n"
        "        return len([time for time in [time.time()]]) * bool(time.time())\n"
    ),
    "builtin": (
        "class Stream(cu.Stream):\n    def builtin(self):\n"
        "        return int(issubclass(TimeoutError, OSError))\n"
    ),
    "local": (
        "class Stream(cu.Stream):\n    def local(self):\n"
        "        from  cu._core.enums  import Flag\n        from cu import Event\n"
        "        return int(Flag is not Event)\n"
    ),
    "memory": (
        "def _own_one():\n    return 1\n"
        "class Stream(cu.Stream):\n    def memory(self):\n        return _own_one()\n"
    ),
    "borrower": (
        "from cu._memory import _own_one\n"
        "class Stream(cu.Stream):\n    def borrower(self):\n        return _own_one()\n"
    ),
    "enums": (
        "_ONE = 1\n\n\nclass Stream(cu.Stream):\n    def enums(self):\n        return _ONE\n"
    ),
    "late": (
        "from typing import cast, get_type_hints\nfrom cu._api import graph as g\n"
        "from cu._core.abi.codecs import INT32\n_N = 2\n"
        "class Stream(cu.Stream):\n"
        "    @property\n    def init(self): return 1\n"
        "    @init.setter\n    def init(self, value): pass\n"
        "    def late(self, _N=_N, b: 'list[cu.Buffer]' = ()) -> cu.Uuid:\n"
        "        hints = get_type_hints(cu.Stream.late)\n"
        "        assert hints == {'b': list[cu.Buffer], 'return': cu.Uuid}\n"
        "        assert f'{g.graph_create}' == str(cast('cu.Buffer', cu.graph_create))\n"
        "        return [_N * g for g in [INT32.size]][0] - 7\n"
    ),
    "marked": (
        "from genlib.override import replaces as instead_of\n"
        "class Stream(cu.Stream):\n"
        "    @instead_of(\n        'cuStreamGetId',\n    )\n"
        "    def marked(self):\n        return 1\n"
    ),
}


def test_odd_but_valid_python_on_top_of_the_projects_overrides(shop):
    shutil.copy(download("13.5"), shop.header)
    for name, text in (ODD | {"design": DESIGN}).items():
        shop.write(f"mine/{name}.py", text)
    shop.write(
        "mine/nodes.py",
        "import cu\n\n\nclass KernelNodeParams(cu.KernelNodeParams):\n"
        "    def add_to(self, graph):\n"
        "        return cu.graph_add_kernel_node(graph, [], self)\n",
    )
    shop.write("mine/.hidden/broken.py", "(")
    assert shop.generate("--strict") == 0
    printed = shop.evaluate(f"""
        import inspect, sys
        print({{name: getattr(mycu.Stream, name)(1) for name in {list(ODD)}}})
        print(inspect.getsource(mycu.Ctx.memset_d32).split()[-1])
        print(hasattr(mycu.Stream, "get_id"), "cu" in sys.modules, "genlib" in sys.modules)
    """)
    assert printed.split("\n") == [
        str(dict.fromkeys(ODD, 1)),
        "...",
        "False False False",
    ]


def test_a_users_file_runs_on_first_use_and_shares_its_globals(shop):
    shutil.copy(download("13.5"), shop.header)
    files = {
        "setting": """
            import cu
            _value = None
            def configure(value):
                global _value
                _value = value
            class Ctx(cu.Ctx):
                def setting(self):
                    configure(_value + 1)
                    return _value
        """,
        # The package's own code calls this function too.
        "api/mem": """
            import absent_library
            import cu
            from cu._api.mem import mem_host_alloc as generated
            from genlib.override import replaces
            @replaces("cuMemHostAlloc")
            def mem_host_alloc(size: int, flags: int = 0) -> cu.HostPtr:
                return generated(absent_library.padded(size), flags)
            def mem_get_info(): ...
            __all__ = []
        """,
        "other": """
            from cu._api.mem import mem_get_info
            def whose():
                return mem_get_info.__module__
        """,
    }
    for name, text in files.items():
        shop.write(f"mine/{name}.py", text)
    assert shop.generate("--strict") == 0
    printed = shop.evaluate("""
        import sys, types
        mycu.configure(5)
        print(mycu.Ctx.setting(None), mycu.whose())
        sys.modules["absent_library"] = types.ModuleType("absent_library")
        print(sys.modules[mycu.mem_host_alloc.__module__].generated.__module__)
    """)
    assert printed.split() == ["6", "mycu._api.mem", "mycu._api.mem"]


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("from .helpers import Resource\nx = Resource", "has no `Resource`"),
        ("from .nowhere import Resource\nx = Resource", "has no `Resource`"),
        (
            "n = 0\nclass Ctx(cu.Ctx):\n def f(self):\n  global n\n  n += 1",
            "cannot rebind `n`",
        ),
        (
            "N = 3\ndef f(): cu.poke(1)\nclass Ctx(cu.Ctx):\n def g(self, n=N): ...",
            "`N` is needed to define `Ctx`, but its file needs `poke`",
        ),
    ],
)
def test_what_would_fail_at_import_or_mean_something_else_is_refused(
    shop, text, advice
):
    with pytest.raises(Failure, match=advice):
        merged(shop, helpers="def helper(): ...", slip=text)


def merged(shop, **files):
    """The files of the tiny package with these overrides, which black would not change."""
    for name, text in files.items():
        shop.write(f"mine/{name}.py", text)
    texts = shop.declare(HEADER).package().files()
    for name in ("_handles.py", *(f"_{name}.py" for name in files)):
        text = texts.get(name, "")
        assert black.format_str(text, mode=black.Mode()) == text
    return texts


def test_every_comment_survives_in_its_place(shop):
    texts = merged(
        shop,
        notes="""
        import cu

        # 1
        LIMIT = 3  # 2


        # 3
        class Ctx(cu.Ctx):
            # 4
            @replaces("cuPoke")  # 5
            def poke(self, n: int) -> None:  # 6
                cu.poke(min(n, LIMIT))
                # 7

            def prod(self) -> None:
                pass
                # 8

            # 9


        def tail() -> None:
            pass
            # 10


        # 11
        """,
    )
    assert re.findall(r"# (\d+)", texts["_notes.py"]) == ["1", "2", "10", "11"]
    assert re.findall(r"# (\d+)", texts["_handles.py"]) == list("3456789")
    assert (
        " poke(min(n, _user_modules._notes.LIMIT))\n        # 7\n"
        in texts["_handles.py"]
    )


@pytest.mark.parametrize("gap", ["", "\n", "\n\n"])
@pytest.mark.parametrize("before", ["import os", "import os\nHERE = os.curdir"])
def test_a_comment_above_a_function_is_spaced_as_black_would(shop, before, gap):
    text = f"{before}\n\n# A remark.\n{gap}def here() -> str:\n    return os.curdir\n"
    assert "\n# A remark.\n" in merged(shop, remarks=text)["_remarks.py"]


def test_members_from_several_files_keep_their_own_meaning_of_a_name(shop):
    text = """
        _N = {}

        class Ctx(cu.Ctx):
            def {}(self, n: "_N" = _N):
                return _N, [_N for _N in ()]
    """
    handles = merged(shop, a=text.format(1, "one"), b=text.format(2, "two"))[
        "_handles.py"
    ]
    assert "from ._a import _N\nfrom ._b import _N as _N_\n\n\nclass Ctx(" in handles
    assert (
        'two(self, n: "_N_" = _N_):\n        return _N_, [_N for _N in ()]' in handles
    )


def test_folders_are_kept_and_each_copy_names_its_source(shop):
    shop.write("mine/tools/base.py", "ONE = 1\n")
    shop.write("mine/tools/more.py", "from .base import ONE\n\nTWO = ONE + 1\n")
    shop.write("mine/tools.py", "from .tools.more import TWO\n\nTHREE = TWO + 1\n")
    texts = merged(shop)
    assert "mine/tools/more.py" in texts["_tools/more.py"].partition("\n")[0]
    assert "from .base import ONE" in texts["_tools/more.py"]
    assert "from ._tools.more import TWO" in texts["_tools_.py"]
    assert "_tools/__init__.py" in texts


def test_an_override_is_never_run_and_outlasts_regeneration(shop):
    texts = merged(shop, boom="raise SystemExit\n")
    assert texts["_boom.py"].endswith("raise SystemExit\n")
    assert shop.package().files() == texts


def test_a_replaced_function_settles_its_entry_and_its_method_follows(shop):
    assert list(to_do(shop.declare(HEADER).package())) == ["cuWidgetSpin"]
    spin = """
        @replaces("cuWidgetSpin")
        def widget_spin(widget: cu.Widget, turns: int = 1) -> None: ...
    """
    texts = merged(shop, spin=spin)
    assert not to_do(shop.package())
    assert "from ._spin import widget_spin" in texts["__init__.py"]
    assert "def spin(self, turns: int = 1) -> None:" in texts["_handles.py"]
    assert "| `cuWidgetSpin` | `widget_spin` | `Widget.spin` |" in texts["INDEX.md"]


def test_a_later_folder_wins_and_takes_the_overloads_along(shop):
    method = (
        'class Ctx(cu.Ctx):\n{}    @replaces("cuPoke")\n    def poke(self): return {}\n'
    )
    shop.write(
        "base/first.py", method.format("    @overload\n    def poke(self): ...\n", 41)
    )
    handles = merged(shop, second=method.format("", 42))["_handles.py"]
    assert re.findall(r"def poke\(self\):\s+(.*)", handles) == ["return 42"]


def test_a_file_exports_its_public_names_or_its_all(shop):
    merged(shop, a="one = 1\n_two = 2\n", b="__all__ = ['three']\nthree = four = 3\n")
    shop.write("mine/_c.py", "five = 5\n")
    names = {"one", "_two", "three", "four", "five"}
    assert names & shop.package().merged.exports.keys() == {"one", "three"}


def test_an_override_for_an_absent_function_is_left_out_with_what_needs_it(shop):
    gone = """
        @replaces("cuGone")
        def gone() -> None: ...
        def twice() -> None: gone()
        def kept() -> None: ...
    """
    texts = merged(shop, gone=gone)
    assert re.findall(r"def (\w+)", texts["_gone.py"]) == ["kept"]
    assert "`gone` (gone.py:2) needs `cuGone`" in texts["TODO.md"]
    assert "`twice` (gone.py:3) needs `gone`" in texts["TODO.md"]


METHOD = "class Ctx(cu.Ctx):\n    def {}(self): return {}\n"
REPLACING = '@replaces("cuPoke")\ndef {}(): ...\n'
CLASHES = {
    "with a generated method": (
        {"a": METHOD.format("poke", 1)},
        f"tiny.h:{FIRST_LINE}",
    ),
    "two methods": (dict.fromkeys("ab", METHOD.format("nap", 1)), "a.py:2"),
    "two functions": (dict.fromkeys("ab", "\ndef nap(): ...\n"), "a.py:1"),
    "two replacements": ({n: REPLACING.format(n) for n in "ab"}, "a.py:2"),
    "two modules": ({"_x": "a = 1", "x": "b = 1"}, "_x.py:1"),
}


@pytest.mark.parametrize("case", CLASHES)
def test_a_clash_names_both_places(shop, case):
    files, other = CLASHES[case]
    with pytest.raises(Failure) as caught:
        merged(shop, **files)
    assert caught.value.place.file.endswith(f"{max(files)}.py")
    assert other in caught.value.message


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        (
            '@replaces("cuPoke")\ndef poke(): return cu.poke()',
            "import poke as generated",
        ),
        (
            'class Ctx(cu.Ctx):\n    @replaces("cuPoke")\n    def poke(self): super().poke()',
            "`super().poke` will not exist",
        ),
        (
            "def join(a, b):\n    a += 1, *b",
            "black cannot parse `a += 1, *b`",
        ),
        (
            "class Result(cu.Result):\n    def nap(self): ...",
            "only handles and structs",
        ),
    ],
)
def test_what_could_not_work_once_merged_is_refused(shop, text, advice):
    with pytest.raises(Failure) as caught:
        merged(shop, a=text)
    assert advice in caught.value.message


def test_a_long_line_from_a_table_keeps_its_text(shop):
    text = ", ".join(["a, (b"] * 20)
    table = f"[cuPoke]\nn = {{ role = 'hidden', value = \"len('{text}')\" }}"
    assert text in shop.declare(HEADER, table).package().files()["_api/other.py"]
