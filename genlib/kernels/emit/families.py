"""Gathers the overloads and template instances of a kernel under its plain name."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from ..declarations.outline import split
from ..program import CompiledKernel, DeclaredTemplate, TemplateParameter, Unit
from .members import NamedMember, stem_of
from .names import Namespace, identifier


@dataclass(slots=True)
class Family:
    unit: int
    c_name: str
    name: str = ""
    kernels: dict[str, CompiledKernel] = field(default_factory=dict)
    """By the name of the launcher."""
    templates: list[DeclaredTemplate] = field(default_factory=list)


def find_families(
    units: Sequence[Unit],
    members: list[NamedMember],
    names: Namespace,
    can_compile: bool,
) -> list[Family]:
    """A plain kernel that has the name of a template leaves it to their family, and so is
    renamed in `members`."""
    found: dict[tuple[int, str], Family] = {}

    def family(unit: int, c_name: str) -> Family:
        return found.setdefault((unit, c_name), Family(unit, c_name))

    for name, number, member in members:
        if isinstance(member, CompiledKernel):
            family(number, member.name.partition("<")[0]).kernels[name] = member
    for number, unit in enumerate(units):
        for template in unit.templates:
            is_wanted = can_compile or template.is_in_main
            if is_wanted or (number, template.name) in found:
                family(number, template.name).templates.append(template)
    families = [
        each
        for each in found.values()
        if each.templates or [k.name for k in each.kernels.values()] != [each.c_name]
    ]
    counts = Counter(each.c_name for each in families)
    for each in families:
        prefix = f"{stem_of(units[each.unit])} " * (counts[each.c_name] > 1)
        each.name = _claim(each, prefix + each.c_name, members, names)
    return families


def _claim(
    family: Family, wanted: str, members: list[NamedMember], names: Namespace
) -> str:
    plain = [name for name, kernel in family.kernels.items() if "<" not in kernel.name]
    if len(plain) != 1:
        return names.claim(wanted)
    (name,) = plain
    renamed = names.claim(f"{identifier(wanted)}_plain")
    family.kernels[renamed] = family.kernels.pop(name)
    members[:] = [m._replace(name=renamed) if m.name == name else m for m in members]
    return name


def family_text(family: Family, reserved: Iterable[str]) -> str:
    """`reserved` has the names that no parameter can have."""
    members = ", ".join(
        f"({name}, {_spellings(kernel)!a})" for name, kernel in family.kernels.items()
    )
    templates = templates_text(family.templates, reserved)
    return (
        f"{family.name} = cu.KernelFamily(__name__, {family.name!a}, {family.c_name!a}, "
        f"[{members}], [{templates}])"
    )


def _spellings(kernel: CompiledKernel) -> list[list[str]]:
    names = dict.fromkeys((kernel.name, *kernel.asked_as))
    return [split(name.partition("<")[2]) for name in names if "<" in name]


def templates_text(
    templates: Sequence[DeclaredTemplate],
    reserved: Iterable[str],
    is_given: Callable[[TemplateParameter], bool] = lambda _: True,
) -> str:
    """`is_given` tells the parameters that a call has arguments for."""
    return ", ".join(
        _template_text(each, reserved, is_given, len(templates) > 1)
        for each in templates
    )


def _template_text(
    template: DeclaredTemplate,
    reserved: Iterable[str],
    is_given: Callable[[TemplateParameter], bool],
    is_overloaded: bool,
) -> str:
    parameters = list(filter(is_given, template.parameters))
    types = ", ".join(each.spelling for each in template.parameters)
    names = Namespace(reserved).claim_all([each.name for each in parameters])
    decides = {name: p.decides for name, p in zip(names, parameters, strict=True)}
    optional = sum(each.has_default for each in parameters)
    more = f", optional={optional}" * bool(optional)
    more += f", types={types!a}" * is_overloaded
    return f"cu.KernelTemplate({dict(template.arguments)!a}, {decides!a}{more})"
