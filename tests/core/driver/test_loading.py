"""The package imports its modules on first use, and builds its enums by a short way."""

import ast
import enum
import graphlib
import itertools
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import cu
from cu._enum import Enum, Flag
from cu._lazy import Draft

PACKAGE = Path(cu.__file__).parent
LOADED = 'lambda: {name for name in sys.modules if name.startswith("cu.")}'


@pytest.fixture
def fresh(python):
    """Runs a program that has `cu`, `sys` and `loaded()`, and returns what it prints."""

    def run(program, on_standin=False):
        install = "from standin.install import install; model = install()"
        start = f"import cu, sys; loaded = {LOADED}; {install * on_standin}"
        done = python(f"\n        {start}{program}")
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout.split()

    return run


def test_a_program_loads_only_what_it_uses(fresh, standin):
    program = """
        print(sorted(name for name in loaded() if "_api" in name or "struct" in name))
        with cu.Ctx(0) as ctx:
            ctx.mem_alloc(8), ctx.stream_create()
            print("cu._structs" in loaded())
            print(ctx.to_device([1, 2, 3]).to_host().sum())
        print([n for n in loaded() if "launch" in n or "graph" in n or "texref" in n])
    """
    assert fresh(program, on_standin=True) == ["[]", "False", "6", "[]"]


def test_enums_and_errors_are_built_when_they_are_needed(fresh, standin):
    program = """
        import pickle, typing
        print("cu._errors" in loaded(), {"Limit", "JitOption"} & {*vars(cu._enums)})
        print(typing.get_type_hints(cu.Ctx.get_limit)["limit"] is cu.Limit)
        print(pickle.loads(b"ccu._enums\\nJitOption\\n.") is cu.JitOption)
        try:
            cu.device_get(99)
        except cu.Error as error:
            print(type(error).__name__)
        print(hasattr(cu._enums, "Nothing"))
        cu._lazy.load_all()
        print("__getattr__" in vars(cu._enums))
    """
    expected = "False set() True True InvalidDeviceError False False"
    assert fresh(program, on_standin=True) == expected.split()


def test_threads_that_race_to_build_a_class_get_the_same():
    both = threading.Barrier(2, timeout=60)
    draft = Draft(lambda: type("Made", (), {"turn": both.wait()}))
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(Draft.built, [draft, draft])
    assert first is second is draft.built()


def test_a_program_s_own_error_does_not_take_over_a_code(fresh, standin):
    program = """
        class Mine(cu.Error, code=101):
            pass

        try:
            cu.device_get(99)
        except cu.Error as error:
            print(int(error.code), type(error).__name__)
    """
    assert fresh(program, on_standin=True) == ["101", "InvalidDeviceError"]


@pytest.mark.parametrize("switch", ["enable", "disable"])
def test_imports_leave_the_collector_as_it_was(python, standin, switch):
    done = python(f"""
        import gc
        from standin.install import install
        install()
        gc.{switch}()
        import cu
        print(gc.isenabled(), cu.device_get_count() > 0 and gc.isenabled())
    """)
    assert done.stdout.split() == [str(switch == "enable")] * 2


def test_no_imports_form_a_cycle():
    """So any name can come first, and threads cannot wait for each other's modules."""
    paths = {
        ".".join(path.relative_to(PACKAGE).with_suffix("").parts): path
        for path in PACKAGE.rglob("*.py")
    }

    def imported(name):
        for node in ast.parse(paths[name].read_text()).body:
            if isinstance(node, ast.ImportFrom) and node.level:
                start = [*name.split(".")[: -node.level], node.module or ""]
                module = ".".join(filter(None, start))
                yield module
                yield from (f"{module}.{a.name}".lstrip(".") for a in node.names)

    graph = {name: paths.keys() & imported(name) for name in paths}
    assert "_handles" in graph["_api.mem"]
    graphlib.TopologicalSorter(graph).prepare()


def test_the_module_of_any_name_can_be_the_first(fresh):
    program = """
        import os
        from cu._lazy import _homes
        assert set(cu.__all__) <= {*vars(cu), *_homes}
        for name in {path: name for name, path in _homes.items()}.values():
            if not os.fork():
                print(getattr(cu, name) is getattr(sys.modules["cu." + _homes[name]], name))
                sys.stdout.flush()
                os._exit(0)
            assert not os.wait()[1], name
    """
    printed = fresh(program)
    assert len(printed) > 40
    assert set(printed) == {"True"}


def test_threads_that_touch_all_names_at_once_get_the_same_objects(fresh):
    program = """
        import random, threading
        from concurrent.futures import ThreadPoolExecutor
        sys.setswitchinterval(1e-5)
        start = threading.Barrier(8)

        def touch(seed):
            names = random.Random(seed).sample(cu.__all__, len(cu.__all__))
            start.wait()
            return {name: id(getattr(cu, name)) for name in names}

        first, *others = ThreadPoolExecutor(8).map(touch, range(8))
        print(all(other == first for other in others))
    """
    assert fresh(program) == ["True"]


def test_names_show_before_they_are_loaded(fresh):
    program = """
        import pickle, pydoc, typing
        from unittest import mock
        before = loaded()
        public = {name for name in dir(cu) if name[0] != "_"}
        print(public == {*cu.__all__, "FileNotFoundError", "TimeoutError"})
        print(hasattr(cu, "mem_allocate"), loaded() == before)
        print(typing.get_type_hints(cu.Ctx.mem_get_info)["return"] is cu.MemGetInfoResult)
        print(pickle.loads(pickle.dumps(cu.graph_create)) is cu.graph_create)
        with mock.patch("cu.event_create", 7):
            print("cuEventRecord" in pydoc.render_doc(cu), cu.event_create)
        from cu import *
        print(event_create.__name__, set(cu.__all__) <= set(globals()))
        print(TimeoutError.__module__)
    """
    expected = "True False True True True True 7 event_create True builtins"
    assert fresh(program) == expected.split()


def test_a_finalizer_may_use_what_is_being_imported(fresh, standin):
    program = """
        import gc
        ctx, made = cu.Ctx(0), []

        class Garbage:
            def __init__(self):
                self.cycle = self

            def __del__(self):
                if not done:
                    Garbage()
                    if "cu._allocation" in sys.modules:
                        made.append(ctx.zeros(2, "u1").nbytes)

        import numpy
        done = False
        Garbage()
        gc.set_threshold(20)
        ctx.zeros(4, "u1")
        gc.collect()
        done = True
        print(set(made))
    """
    assert fresh(program, on_standin=True) == ["{2}"]


def test_a_busy_program_ends_up_with_ordinary_modules(fresh, standin):
    program = """
        device = cu.device_get(0)
        for _ in range(5000):
            cu.device_total_mem
        device.total_mem()
        print("__getattr__" in vars(cu), set(cu.__all__) <= set(vars(cu)))
        print(type(cu._handles.device_api) is type(sys))
    """
    assert fresh(program, on_standin=True) == ["False", "True", "True"]


def test_releasing_imports_nothing(fresh, standin):
    program = """
        import gc
        from cu._release import settle
        ctx = cu.Ctx(0)
        makers = [
            lambda: cu.Ctx.from_handle(ctx.value),
            ctx.event_create,
            ctx.stream_create,
            lambda: ctx.mem_alloc(8),
            lambda: ctx.zeros(8, "f4", stream=ctx.stream_create()),
            lambda: ctx.graph_create().add_empty_node([]),
            lambda: ctx,
        ]
        for make in makers:
            closed, dropped = make(), [make()]
            dropped.append(dropped)
            before = set(sys.modules)
            closed.close()
            del dropped
            gc.collect()
            settle()
            print(sorted(set(sys.modules) - before))
    """
    assert fresh(program, on_standin=True) == ["[]"] * 7


def test_a_callback_imports_nothing(fresh, standin):
    program = """
        def callback():
            before = loaded()
            cu.Uuid(), cu.tex_object_create
            print(loaded() == before)

        with cu.Ctx(0) as ctx, ctx.stream_create() as stream:
            cu.launch_host_func(stream, callback)
            stream.synchronize()
    """
    assert fresh(program, on_standin=True) == ["True"]


def test_a_finalizer_at_shutdown_can_use_any_function(fresh, standin):
    program = """
        class Holder:
            def __del__(self, cu=cu):
                self.ctx.synchronize()
                print(cu.driver_get_version())

        holder = Holder()
        holder.ctx = cu.Ctx(0)
        model.wire.idle(holder.ctx.value)
    """
    assert fresh(program, on_standin=True) == ["1"]


def test_a_finalizer_at_shutdown_can_name_an_error_with_no_context(fresh, standin):
    program = """
        class Holder:
            def __del__(self, cu=cu):
                print(cu.InvalidValueError.__name__, cu.Limit.STACK_SIZE.name)

        holder = Holder()
    """
    assert fresh(program, on_standin=True) == ["InvalidValueError", "STACK_SIZE"]


def test_a_call_that_first_fails_at_shutdown_raises_an_error_of_cu(fresh, standin):
    program = """
        class Holder:
            def __del__(self, fail=cu._error.driver_error, Error=cu.Error):
                error = fail(101, "cuDeviceGet")
                print(isinstance(error, Error), error.code.name)

        cu.device_get_count()
        model.wire.idle(0)
        holder = Holder()
    """
    assert fresh(program, on_standin=True) == ["True", "ERROR_INVALID_DEVICE"]


def test_a_program_without_finalizers_imports_nothing_at_exit(python, standin):
    done = python("""
        import atexit, sys
        from standin.install import install
        model = install()
        atexit.register(lambda: print(sorted(set(sys.modules) - before)))
        import cu
        buffer = cu.Ctx(0).to_device([1.0])
        before = set(sys.modules)
    """)
    assert (done.stdout, done.stderr) == ("[]\n", "")


def test_a_deprecated_function_warns_once_unless_that_is_an_error(fresh, standin):
    program = """
        import warnings
        device = cu.device_get(0)
        model.wire.idle(0xC0DE0)
        for action in ("error", "error", "always", "always"):
            for call in (device.compute_capability, cu.ctx_attach):
                with warnings.catch_warnings(record=True) as caught:
                    warnings.simplefilter(action)
                    try:
                        call()
                        print(*(each.filename for each in caught), end=".\\n")
                    except DeprecationWarning:
                        print("raised")
    """
    expected = ["raised"] * 4 + ["<string>."] * 2 + ["."] * 2
    assert fresh(program, on_standin=True) == expected


def behaviour(cls):
    """All that can be seen of an enum, with its members as names and numbers."""

    def plain(thing):
        if isinstance(thing, dict):
            return [(key, plain(value)) for key, value in thing.items()]
        return (thing.name, thing.value) if isinstance(thing, cls) else thing

    members = list(cls.__members__.values())
    records = ["_member_names_", "_member_map_", "_value2member_map_"]
    records += ["_hashable_values_", "_flag_mask_", "_singles_mask_", "_all_bits_"]
    seen = [plain(getattr(cls, record, None)) for record in records]
    seen += [list(map(plain, cls)), list(map(plain, reversed(cls))), len(cls), dir(cls)]
    for name, member in cls.__members__.items():
        seen += [repr(member), str(member), f"{member:>12}", hash(member), dir(member)]
        seen += [member is getattr(cls, name) is cls[name] is cls(int(member))]
        seen += [member in cls, member._sort_order_, member.__objclass__ is cls]
    seen += [repr(cls(1 << 30))]
    if issubclass(cls, enum.Flag):
        for a, b in itertools.product(members[:6], members[-6:]):
            seen += [repr(each) for each in (a | b, a & b, a ^ b, ~a, 64 | a, [*a | b])]
    return seen


ENUMS = {
    each
    for each in (getattr(cu._enums, name) for name in dir(cu._enums))
    if isinstance(each, enum.EnumType) and each.__members__
}


def test_enums_are_what_the_standard_library_would_build():
    assert len(ENUMS) > 100
    source = ast.parse(Path(cu._enums.__file__).read_text())
    written = {
        node.name: {a.targets[0].id: ast.literal_eval(a.value) for a in node.body[1:]}
        for node in source.body
        if isinstance(node, ast.ClassDef)
    }
    for name, values in written.items():
        base = Flag if issubclass(getattr(cu, name), enum.IntFlag) else Enum
        # A class of its own, since using a flag adds to its records.
        ours = type(base)(name, (base,), {"__module__": __name__, **values})
        body = enum.EnumType.__prepare__(name, (base,))
        for key, value in {"__module__": __name__, **values}.items():
            body[key] = value
        theirs = enum.EnumType.__new__(type(base), name, (base,), body)
        assert behaviour(ours) == behaviour(theirs), name


def test_a_flag_in_the_sign_bit_combines_with_others():
    flags = cu.CoredumpGenerationFlags
    assert flags.LOG_ONLY | flags.SKIP_ABORT == 1 << 31 | 1 << 4


def test_enums_pickle_and_stay_as_they_are():
    for cls in ENUMS:
        name, member = next(iter(cls.__members__.items()))
        assert isinstance(member, enum.IntEnum | enum.IntFlag)
        assert pickle.loads(pickle.dumps(member)) is member
        with pytest.raises(AttributeError):
            setattr(cls, name, 1)
    with pytest.raises(TypeError, match="cannot extend"):

        class More(cu.Result):
            NEW = 12345
