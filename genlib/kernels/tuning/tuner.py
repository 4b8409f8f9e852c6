"""`tune`: from a kernel and the values to try, to a launcher for the fastest."""

import hashlib
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from numbers import Integral
from typing import Any

from ...support.cache import Cache
from ...support.diagnostics import Failure, note
from .results import Results, Status, Trial, Tuned
from .space import Space
from .variants import Variant, Variants

_FORMAT = 1
"""Of a stored choice."""


def tune(
    kernel: Any,
    arguments: Sequence[Any],
    *,
    template: Mapping[str, Iterable[Any]] = {},
    defines: Mapping[str, Iterable[Any]] = {},
    values: Mapping[str, Iterable[Any]] = {},
    block: Any = None,
    cluster: Any = None,
    grid: Any = None,
    threads: Any = None,
    shared: Any = None,
    cooperative: Any = None,
    restrict: Callable[..., object] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    compare: Collection[str] | None = None,
    reached: Mapping[str, Any] | None = None,
    cold: bool = False,
    key: object = None,
    again: bool = False,
    stream: Any = None,
) -> Tuned:
    """Tries `kernel` on `arguments` in every configuration, and leaves them as they were.

    `template` and `defines` have the values to try for template parameters and macros, and
    `values` for names that only the functions use. Each launch keyword is a value, a list
    of values to try, or a function. A function, like `restrict`, takes by name any of the
    kernel's arguments, the tuned values, and the launch keywords before its own.

    `reached` has, by name, the arrays that the kernel writes through bare addresses. By
    default they are searched for, which finds this package's own and refuses others.

    A configuration whose result differs from the first's is rejected. The choice is stored
    by GPU, source, configurations and `key`, which defaults to the arguments' shapes and
    integers. `again` measures anew.
    """
    if not isinstance(arguments, tuple | list):
        raise TypeError("`arguments` must be a tuple of the kernel's arguments")
    if not isinstance(reached, Mapping | None):
        raise TypeError("`reached` must be a dict of arrays, by any names")
    package = _package_of(kernel)
    variants = Variants(kernel, arguments, template, defines, package)
    names = variants.parameters()
    if len(arguments) > len(names):
        raise TypeError(
            f"{kernel.__name__} takes {len(names)} arguments, not {len(arguments)}"
        )
    keywords = {
        "block": block,
        "cluster": cluster,
        "grid": grid,
        "threads": threads,
        "shared": shared,
        "cooperative": cooperative,
    }
    shape = {name: value for name, value in keywords.items() if value is not None}
    if (grid is None) == (threads is None) or (block is None and threads is None):
        raise TypeError("give `grid` and `block`, or `threads` in place of `grid`")
    given = dict(zip(names, arguments, strict=False))
    space = Space([template, defines, values], shape, restrict, list(given))
    trials = [Trial(each) for each in space.configurations(given)]
    wanted = [variants.variant(each.configuration) for each in trials]

    facts: list[object] = [
        (_FORMAT, _gpus(package), _code(variants), wanted),
        (rtol, atol, compare, cold, reached and sorted(reached)),
        [each.label for each in trials],
        [str(getattr(a, "dtype", "")) for a in arguments],
        space.fixed,
        [rule.fingerprint() for rule in space.rules.values()],
    ]
    if key is None:
        facts += [
            _sizes(arguments),
            [space.shape(t.configuration, given) for t in trials],
        ]
    else:
        facts.append(_checked_key(key))
    cache, cache_key = Cache("tuning"), repr(facts)
    if not again and (stored := cache.get(cache_key)):
        pairs = zip(stored, trials, strict=True)
        trials = [replace(old, configuration=new.configuration) for old, new in pairs]
    else:
        # Imported late, so that importing `genlib.kernels` does not import NumPy.
        from .trials import Trials

        def prepare(launchers: Sequence[Any]) -> Trials:
            return Trials(
                package,
                launchers,
                arguments,
                stream,
                reached,
                cold,
                compare,
                (rtol, atol),
            )

        _search(trials, wanted, variants, space, given, prepare)
        cache.put(cache_key, [replace(each, configuration={}) for each in trials])
        cache.trim()
    results = Results(sorted(trials, key=lambda each: each.rank))
    launcher = variants.launcher(variants.variant(results[0].configuration))
    return Tuned(launcher, results, space)


def _search(
    trials: Sequence[Trial],
    wanted: Sequence[Variant],
    variants: Variants,
    space: Space,
    given: Mapping[str, Any],
    prepare: Callable[[Sequence[Any]], Any],
) -> None:
    """Fills in each trial. Raises unless one of them works."""
    from tqdm.auto import tqdm

    distinct = dict.fromkeys(wanted)
    with tqdm(desc="compiling", total=len(distinct), leave=False, disable=None) as bar:
        launchers = variants.compile(distinct, bar.update)
    compiled = []
    for trial, variant in zip(trials, wanted, strict=True):
        if isinstance(launcher := launchers[variant], str):
            trial.status, trial.reason = Status.DOES_NOT_COMPILE, launcher
        else:
            compiled.append((trial, launcher))
    if compiled:
        with prepare([launcher for _, launcher in compiled]) as runner:
            for trial, launcher in tqdm(
                compiled, desc="timing", leave=False, disable=None
            ):
                runner.run(trial, launcher, space.shape(trial.configuration, given))
            runner.settle()
    _report(trials)


def _report(trials: Sequence[Trial]) -> None:
    statuses = [each.status for each in trials]
    if Status.OK not in statuses:
        first = trials[0]
        message = (
            f"no configuration works; {first.label} {first.status}:\n{first.reason}"
        )
        raise Failure(None, message)
    if (count := statuses.count(Status.DIFFERS)) > statuses.count(Status.OK):
        reason = trials[statuses.index(Status.DIFFERS)].reason
        note(
            None,
            f"{count} of {len(trials)} configurations differ from the first, which may be "
            f"the wrong one: {reason}",
        )


def _package_of(kernel: Any) -> str:
    """The name under which the kernel's module has imported `cu`."""
    own = (
        kernel if hasattr(kernel, "launcher_for") else getattr(kernel, "_images", None)
    )
    if own is None or getattr(kernel, "_flag", "") == "--host":
        raise TypeError(
            f"`kernel` must be a kernel's launcher or template, not {type(kernel).__name__}"
        )
    return type(own).__module__.partition("._launch")[0]


def _gpus(package: str) -> list[object]:
    cu = import_module(package)
    names = {cu.device_get(n).get_name() for n in range(cu.device_get_count())}
    return [sorted(names), cu.driver_get_version()]


def _code(variants: Variants) -> list[object]:
    """All that the compiled code depends on."""
    kernel = variants.kernel
    if (module := variants.module) is None:
        launchers = getattr(kernel, "launchers", {"": kernel}).values()
        images = "".join(
            image for each in launchers for image in each._images.contents()
        )
        return [kernel.__name__, hashlib.sha256(images.encode()).hexdigest()]
    request, program = module.request, module.program
    digests = [unit.digest for unit in program.units]
    return [
        module.source_of(kernel),
        digests,
        program.cuda_version,
        program.archs,
        request.defines,
        request.options,
    ]


def _sizes(value: Any) -> object:
    if isinstance(value, list | tuple):
        return [_sizes(each) for each in value]
    if isinstance(fields := getattr(value, "_fields", None), Mapping):
        return [_sizes(getattr(value, name)) for name in fields]
    if isinstance(value, Integral):
        return int(value)
    return tuple(getattr(getattr(value, "array", value), "shape", ()))


def _checked_key(key: object) -> str:
    if re.search(r" at 0x[0-9a-f]+>", text := repr(key)):
        raise TypeError(
            f"`key` must print the same in every run, as numbers and text do: {text}"
        )
    return text
