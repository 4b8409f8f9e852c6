"""`KernelFamily`: the overloads and template instances that share a name."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from itertools import product
from operator import getitem
from typing import Any, NoReturn

import cu
from cu._core.memo import remember

from ..frameworks import hooks
from .choice import Invocation, Member, best_members
from .deduction import Instance, Undecided, completed, deduce
from .evidence import is_told_by_class
from .templates import KernelTemplate, compact, loosely, spell_argument

__all__ = ["KernelFamily"]


class KernelFamily:
    """The overloads and template instances of a kernel.

    A call launches the one that fits its arguments' dtypes, and `family[np.float32, 128]`
    names an instance.
    """

    def __init__(
        self,
        module: str,
        name: str,
        c_name: str,
        members: Sequence[tuple[Any, Sequence[Sequence[str]]]],
        templates: Sequence[KernelTemplate] = (),
        flag: str = "--only",
    ) -> None:
        self._flag = flag
        """The command-line flag that adds an instance, for error messages."""
        self.__module__, self.__name__, self._c_name = module, name, c_name
        self._key = hooks.key_for(self)
        self._members = [Member(*each) for each in members]
        self._templates = templates
        self._compile: Callable[[str], Any] | None = None
        """In a module from `load`: gives the launcher of a name such as `reduce<float>`."""
        self._whole: KernelFamily = self
        self._named: tuple[str, ...] = ()
        """For `family[128]`: the arguments in the brackets. `_whole` is then `family`."""
        self._compiled: dict[str, Any] = {}
        self._items: dict[Any, Any] = {}
        self._choices: dict[Any, Any] = {}
        """A tree of the choices made so far. Its root is keyed by a call's number of
        arguments, with its keywords if they may be arguments too. A leaf is a launcher.
        A branch is the place of an argument, and what follows, by its class and dtype."""

    @hooks.traced_as(hooks.trace_family)
    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        try:
            choices, count = self._choices, len(arguments)
            node = choices[count] if count in choices else choices[count, *keywords]
            while type(node) is tuple:
                place, branches = node
                value = arguments[place] if type(place) is int else keywords[place]
                node = branches[type(value)][getattr(value, "dtype", None)]
        except KeyError:
            node = None
        return (node or self._learn(arguments, keywords))(*arguments, **keywords)

    def launcher_for(self, /, *arguments: Any, **keywords: Any) -> cu.Launcher[...]:
        """The launcher that a call with these arguments would use."""
        launcher: cu.Launcher[...] = self._choose(Invocation(arguments, keywords))
        return launcher

    def jax(self, /, *arguments: Any, **keywords: Any) -> Any:
        """`jax` of the launcher that fits these arguments."""
        return hooks.call_in_jax(self, *arguments, **keywords)

    @hooks.untraced
    def _learn(self, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        """Chooses a launcher, and adds the choice to the tree.

        A tree is enough, since the argument that is examined next depends only on those before.
        """
        call = Invocation(arguments, keywords)
        launcher = self._choose(call)
        values = {place: call.values[place] for place in call.seen}
        if all(map(is_told_by_class, values.values())):
            lists = [m.codecs for m in self._members] + [
                t.parameters for t in self._templates
            ]
            count, branches = len(arguments), self._choices
            is_full = all(len(each) <= count for each in lists)
            key: Any = count if is_full else (count, *keywords)
            for place, value in values.items():
                by_class = branches.setdefault(key, (place, {}))[1]
                branches = by_class.setdefault(type(value), {})
                key = getattr(value, "dtype", None)
            branches[key] = launcher
        return launcher

    def _choose(self, call: Invocation) -> Any:
        can_compile = bool(self._whole._compile and self._templates)
        members = [each for each in self._members if self._has_defaults(each)]
        best = best_members(members, call, is_final=not can_compile)
        is_one = len(best) == 1
        spellings = best[0].member.spellings if is_one else ()
        if is_one and not (
            can_compile and (spellings or not best[0].is_exact_for_arrays(call))
        ):
            return best[0].member.launcher
        implied = []
        if can_compile or not best:
            try:
                implied = deduce(self._templates, self._named, call)
            except Undecided as error:
                if not best:
                    self._refuse_undecided(f"{self}({call})", *error.args)
        if len(implied) == 1 and not any(map(implied[0].resembles, spellings)):
            return self._launcher_of(implied[0])
        if is_one:
            return best[0].member.launcher
        names = [each.name(self._c_name) for each in implied]
        if choices := ", ".join(names or [self._label(each.member) for each in best]):
            raise TypeError(f"{self}({call}) could mean {choices}; name one")
        raise TypeError(f"{self}({call}) fits no kernel; {self._contents()}")

    def _has_defaults(self, member: Member) -> bool:
        """Whether it has the default of each template argument that a call leaves out."""
        templates = self._templates
        return not (templates and member.spellings) or any(
            template.leaves_defaults(spelling, self._named)
            for template, spelling in product(templates, member.spellings)
        )

    def _refuse_undecided(
        self, what: str, template: KernelTemplate, name: str
    ) -> NoReturn:
        raise TypeError(
            f"{what} leaves the template parameter `{name}` open; name it, as in "
            f"{self.__name__}[{', '.join(template.arguments)}](...)"
        ) from None

    @hooks.traced_as(hooks.trace_subscript)
    def __getitem__(self, arguments: Any) -> Any:
        """The launcher of an instance. If a call must decide the rest, their family."""
        each = arguments if type(arguments) is tuple else (arguments,)
        # True equals 1, but is another argument to `template <auto>`.
        key = each, *map(type, each)
        try:
            return self._items[key]
        except (KeyError, TypeError):
            pass
        item = self._whole._item((*self._named, *map(spell_argument, each)))
        remember(self._items, key, item)
        return item

    def _item(self, named: tuple[str, ...]) -> Any:
        templates = [
            t for t in self._templates if t.has_pack or len(named) <= len(t.arguments)
        ]
        if len(templates) < 2 and not any(each.undecided(named) for each in templates):
            return self._launcher_of(self._completed(named, templates))
        wanted = loosely(named)
        members = [
            member
            for member in self._members
            if any(loosely(each[: len(named)]) == wanted for each in member.spellings)
        ]
        part = KernelFamily(
            self.__module__, self.__name__, self._c_name, members, templates, self._flag
        )
        part._whole, part._named = self, named
        return part

    def _completed(
        self, named: tuple[str, ...], templates: Sequence[KernelTemplate]
    ) -> Instance:
        what = f"{self.__name__}[{', '.join(named)}]"
        if self._templates and not templates:
            names = ", ".join(self._templates[0].arguments)
            raise TypeError(f"{what} has too many arguments for <{names}>")
        try:
            return completed(templates[0], named, {}) if templates else Instance(named)
        except Undecided as error:
            self._refuse_undecided(what, *error.args)

    def _member(self, instance: Instance) -> Any:
        """The one that the module came with, if any."""
        arguments, template = instance
        members = self._members
        if template and template.types is not None:
            members = [
                m for m in members if list(m.codecs) == list(template.parameters)
            ]
        # Where it can be compiled, a type is not replaced by another of its dtype.
        forms = (compact,) if self._compile else (compact, loosely)
        whole = [*template.with_defaults(arguments).values()] if template else ()
        for form, spelling in product(
            forms, (arguments, max(arguments, whole, key=len))
        ):
            found = [m for m in members if form(spelling) in map(form, m.spellings)]
            if len(found) == 1:
                return found[0].launcher
        return None

    def _launcher_of(self, instance: Instance) -> Any:
        whole, name = self._whole, instance.name(self._c_name)
        if (launcher := whole._member(instance)) is not None:
            return launcher
        if whole._compile is None:
            raise TypeError(
                f"this module has no {name}; {whole._contents()}. "
                f"To add it, generate the module with {whole._flag} '{name}' too"
            )
        if name not in whole._compiled:
            whole._compiled.setdefault(name, whole._compile(name))
        return whole._compiled[name]

    def _instance_for(
        self, known: Mapping[str, str], arguments: Sequence[Any]
    ) -> Instance:
        """For a tuner: the one for these `arguments` whose template parameters are as `known`."""
        call = Invocation(arguments, {})
        offers = {t: list(t.arguments)[len(self._named) :] for t in self._templates}
        if not (templates := [t for t in offers if known.keys() <= set(offers[t])]):
            has = next(iter(offers.values()), [])
            name = next(name for name in known if name not in has)
            raise TypeError(
                f"{self} has no template parameter `{name}`; "
                f"its declaration shows {', '.join(has) or 'none'}"
            )
        try:
            found = deduce(templates, self._named, call, known)
        except Undecided as error:
            raise TypeError(
                f"`template` needs values for `{error.args[1]}` too"
            ) from None
        if not found:
            raise TypeError(f"{self}({call}) fits no kernel; {self._contents()}")
        return found[0]

    @property
    def launchers(self) -> dict[str, cu.Launcher[...]]:
        """Those that exist, by their names in C++."""
        return {self._label(m): m.launcher for m in self._members} | self._compiled

    def _label(self, member: Member) -> str:
        if not member.spellings:
            return f"{self._c_name}({member.launcher.__doc__.partition('(')[2].rpartition(')')[0]})"
        return f"{self._c_name}<{', '.join(member.spellings[0])}>"

    def _contents(self) -> str:
        calls = [f"a template of ({', '.join(t.parameters)})" for t in self._templates]
        held = [*self.launchers, *calls * bool(self._whole._compile)]
        return f"it has {', '.join(held) or 'no instance'}"

    def function(self, ctx: cu.Ctx | None = None) -> cu.Function:
        """The handle of the one kernel in the family that is no template."""
        plain = [each.launcher for each in self._members if not each.spellings]
        if len(plain) != 1:
            raise TypeError(
                f"{self} is several kernels; name one, or ask launcher_for(...) for it"
            )
        function: cu.Function = plain[0].function(ctx)
        return function

    def __str__(self) -> str:
        return self.__name__ + (f"[{', '.join(self._named)}]" if self._named else "")

    def __repr__(self) -> str:
        return f"<KernelFamily {self}: {self._contents()}>"

    def __reduce__(self) -> str | tuple[Any, ...]:
        return (getitem, (self._whole, self._named)) if self._named else self.__name__

    __iter__ = None
    """Without this, iterating would compile `family[0]`, `family[1]` and so on."""
