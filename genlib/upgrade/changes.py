"""What differs between the packages of two headers."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import Enum

from ..bind.types.fields import PADDING
from ..emit.text import definition
from ..header.declarations import CField, Function, Record
from ..pipeline import Package
from ..support.diagnostics import Place


class Verb(Enum):
    REMOVED = "removed"
    CHANGED = "changed"
    DEPRECATED = "deprecated"
    ADDED = "added"


@dataclass(frozen=True)
class Item:
    """A declaration of one header, and its counterpart in the package."""

    kind: str
    c_name: str
    python: tuple[str, ...]
    """Its names in the package; none if it was left out."""
    contract: tuple[object, ...] = ()
    """What callers rely on. A change to this is a breaking change."""
    forms: tuple[str, ...] = ()
    """The declaration as the report shows it: in C, and then in Python."""
    is_deprecated: bool = False
    parent: str = ""
    """For a member, the C name of its enum or struct."""


@dataclass(frozen=True)
class Change:
    verb: Verb
    old: Item | None
    new: Item | None

    @property
    def item(self) -> Item:
        item = self.new or self.old
        assert item is not None
        return item

    @property
    def is_breaking(self) -> bool:
        if self.verb is not Verb.CHANGED:
            return self.verb is Verb.REMOVED
        assert self.old and self.new
        is_renamed = not set(self.old.python) <= set(self.new.python)
        return is_renamed or self.old.contract != self.new.contract


def changes(old: Package, new: Package) -> list[Change]:
    """Every change, except to the members of an added or removed enum or struct."""
    before, after = ({(i.kind, i.c_name): i for i in items(p)} for p in (old, new))
    in_both = {"", *(name for _, name in before.keys() & after.keys())}
    found = []
    for key in before | after:
        was, now = before.get(key), after.get(key)
        found += [Change(verb, was, now) for verb in _verbs(was, now)]
    return [change for change in found if change.item.parent in in_both]


def _verbs(old: Item | None, new: Item | None) -> Iterator[Verb]:
    if old is None or new is None:
        yield Verb.REMOVED if old else Verb.ADDED
        return
    if (old.forms, old.python) != (new.forms, new.python):
        yield Verb.CHANGED
    if new.is_deprecated and not old.is_deprecated:
        yield Verb.DEPRECATED


def items(package: Package) -> Iterator[Item]:
    """An item for each declaration in the package's header."""
    yield from _functions(package)
    yield from _enums(package)
    yield from _structs(package)
    api = package.api
    for c_name, handle in api.handles.items():
        yield Item("handles", c_name, (handle.name,))
    for c_name, macro in api.header.macros.items():
        names: tuple[str, ...] = ()
        if constant := api.constants.get(c_name):
            owner = f"{api.handles[constant.owner].name}." if constant.owner else ""
            names = (owner + constant.name,)
        value = macro.body if macro.value is None else str(macro.value)
        yield Item("constants", c_name, names, forms=(value,))


def _functions(package: Package) -> Iterator[Item]:
    functions, methods = package.functions(), package.merged.methods()
    for c_name, function in package.api.header.functions.items():
        names = tuple(filter(None, [functions.get(c_name), methods.get(c_name)]))
        python = _python_signature(package, function, functions)
        types = [function.result, *(each.type for each in function.parameters)]
        yield Item(
            kind="functions",
            c_name=c_name,
            python=names,
            contract=(*(each.spelling for each in types), *python),
            forms=(function.prototype, *python),
            is_deprecated=function.is_deprecated,
        )


def _python_signature(
    package: Package, function: Function, names: Mapping[str, str]
) -> tuple[str, ...]:
    """A generated function's signature, with the fields of a tuple that it returns.

    Of a function that an override replaces, only that tuple depends on the header.
    """
    wrapper = package.api.wrappers.get(function.name)
    export = package.merged.exports.get(names.get(function.name, ""))
    if wrapper is None or export is None:
        return ()
    fields = ", ".join(f"{r.name}: {r.output}" for r in wrapper.roles if r.output)
    if export.layer:
        return (f"{wrapper.result_class}({fields})",) if wrapper.result_class else ()
    signature = definition(wrapper.name, wrapper.signature)[len("def ") : -1]
    return (f"{signature}({fields})" if wrapper.result_class else signature,)


def _enums(package: Package) -> Iterator[Item]:
    api = package.api
    for c_name, enum in api.header.enums.items():
        bound = api.enums.get(c_name)
        yield Item("enums", c_name, (bound.name,) if bound else ())
        for member, value in enum.members.items():
            names = [bound.literal(member)] if bound else []
            names += api.errors.get(member, ())[:1]
            # A last member that only counts the others moves with every addition.
            is_count = member.endswith(("_MAX", "_NUM_OPTIONS", "_COUNT")) and (
                value == max(enum.members.values())
            )
            yield Item(
                kind="enum members",
                c_name=member,
                python=tuple(names),
                contract=() if is_count else (value,),
                forms=(str(value),),
                is_deprecated=member in enum.deprecated,
                parent=c_name,
            )


def _structs(package: Package) -> Iterator[Item]:
    api = package.api
    names = {
        (field.declaration.place, field.declaration.name): f"{struct.name}.{field.name}"
        for struct in api.structs.values()
        for field in struct.fields
    }
    for c_name, record in api.header.records.items():
        if "." in c_name:
            continue
        bound = api.structs.get(c_name)
        python = (bound.name,) if bound else ()
        yield Item("structs", c_name, python, forms=(f"{record.size} bytes",))
        for path, field, offset in _fields(api.header.records, record, c_name, 0):
            name = names.get((field.place, field.name))
            layout = f"{field.type.spelling} at offset {offset}"
            yield Item(
                kind="fields",
                c_name=path,
                python=(name,) if name else (),
                contract=(field.type.spelling,),
                forms=(layout,),
                is_deprecated=field.is_deprecated,
                parent=c_name,
            )


def _fields(
    records: Mapping[str, Record], record: Record, path: str, start: int
) -> Iterator[tuple[str, CField, int]]:
    """Each field, with its path as C would write it and its offset."""
    for field in record.fields:
        inner_path = f"{path}.{field.name}" if field.name else path
        if "." in field.type.name and field.type.name in records:
            inner = records[field.type.name]
            yield from _fields(records, inner, inner_path, start + field.offset)
        elif not PADDING.fullmatch(field.name):
            yield inner_path, field, start + field.offset


def affected_overrides(
    old: Package, new: Package, found: list[Change]
) -> Iterator[tuple[Place, str]]:
    """The overrides and table entries to look at, each with the reason."""
    touched = list(_touched(old, new, found))
    yield from touched
    known = {*old.api.report.unmatched.values(), *(place for place, _ in touched)}
    for text, place in new.api.report.unmatched.items():
        if place not in known:
            yield place, f"is now left out: {text}"


def _touched(
    old: Package, new: Package, found: list[Change]
) -> Iterator[tuple[Place, str]]:
    altered = [change for change in found if change.verb is not Verb.ADDED]
    verbs = {change.item.c_name: change.verb.value for change in reversed(altered)}
    verbs |= {c.item.parent: "changed" for c in found if c.item.kind == "fields"}
    broken = {
        change.old.python[0]: change
        for change in altered
        if change.is_breaking and change.old and change.old.python
    }
    classes = {struct.name: struct.c_name for struct in new.api.structs.values()}
    for file in new.merged.files:
        for piece in file.all_pieces:
            for c_name in filter(verbs.get, piece.replaces):
                yield piece.place, f"replaces `{c_name}`, which is {verbs[c_name]}"
            for name in sorted({*piece.from_package, *piece.uses} & broken.keys()):
                if broken[name].item.c_name not in piece.replaces:
                    yield piece.place, f"uses `{name}`, which is {broken[name].verb.value}"
        for extension in file.extensions:
            if (c_name := classes.get(extension.name, "")) in verbs:
                yield extension.place, f"extends `{c_name}`, which is {verbs[c_name]}"
    named = defaultdict[Place, dict[str, None]](dict)
    for tables in (old.api.tables, new.api.tables):
        for section in ("functions", "types", "macros"):
            for entry in tables.entries(section):
                if verb := verbs.get(entry.name):
                    named[entry.place][f"`{entry.name}` ({verb})"] = None
    for place, names in named.items():
        yield place, f"speaks of {', '.join(names)}"
