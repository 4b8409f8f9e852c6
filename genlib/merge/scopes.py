"""Which global names a Python statement reads, and which names it binds."""

import ast
import re
from collections.abc import Iterable, Iterator, Mapping

from .spans import Edit, SourceText

_Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
_Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
_Naming = ast.alias | ast.ExceptHandler | ast.MatchAs | ast.MatchStar | ast.Global
_Annotated = ast.arg | ast.AnnAssign
_Binding = _Function | _Comprehension | ast.ClassDef | _Naming | _Annotated


class NameUse:
    """The names that some nodes of one scope read and bind."""

    def __init__(self, nodes: Iterable[ast.AST]) -> None:
        self.reads = set[str]()
        """Includes the free names of inner scopes, and the names in quoted types."""
        self.bound: dict[str, None] = {}
        self._global = set[str]()
        self._visit(nodes)

    @property
    def free(self) -> set[str]:
        return self.reads - (self.bound.keys() - self._global)

    def _visit(self, nodes: Iterable[ast.AST]) -> None:
        for node in nodes:
            if isinstance(node, ast.Name):
                if isinstance(node.ctx, ast.Load):
                    self.reads.add(node.id)
                else:
                    self.bound[node.id] = None
            elif isinstance(node, ast.Attribute):
                self._visit([node.value])
            elif isinstance(node, ast.Call):
                self._note_quoted(node)
                self._visit([node.func, *node.args, *node.keywords])
            elif isinstance(node, _Binding):
                self._note_quoted(node)
                self._visit_compound(node)
            elif node._fields and not isinstance(node, ast.Constant):
                self._visit(ast.iter_child_nodes(node))

    def _visit_compound(self, node: ast.AST) -> None:
        name = getattr(node, "asname", None) or getattr(node, "name", None)
        if isinstance(name, str):
            self.bound[name.partition(".")[0]] = None
        if isinstance(node, _Function):
            self._visit([node.args, *getattr(node, "decorator_list", ())])
            self._visit(filter(None, [getattr(node, "returns", None)]))
            body = node.body if isinstance(node.body, list) else [node.body]
            self.reads |= NameUse(body).free - parameters(node)
        elif isinstance(node, ast.ClassDef):
            self._visit([*node.decorator_list, *node.bases, *node.keywords])
            # Names bound in a class body do not shadow globals inside its methods.
            self.reads |= NameUse(node.body).reads
        elif isinstance(node, _Comprehension):
            self._visit([node.generators[0].iter])
            self.reads |= NameUse(ast.iter_child_nodes(node)).free
        elif isinstance(node, ast.Global):
            self._global.update(node.names)
        else:
            self._visit(ast.iter_child_nodes(node))

    def _note_quoted(self, node: ast.AST) -> None:
        for quoted in quoted_types(node):
            self.reads.update(re.findall(r"(?<![.\w])\w+", str(quoted.value)))


def parameters(function: _Function) -> set[str]:
    children = ast.iter_child_nodes(function.args)
    return {each.arg for each in children if isinstance(each, ast.arg)}


def local_names(node: ast.AST) -> set[str]:
    """The local names of `node`, if it is a function or a comprehension."""
    if isinstance(node, _Function):
        body = node.body if isinstance(node.body, list) else [node.body]
        return {*NameUse(body).bound, *parameters(node)}
    if isinstance(node, _Comprehension):
        return {*NameUse(node.generators).bound}
    return set()


def quoted_types(node: ast.AST) -> Iterator[ast.Constant]:
    """The strings that stand for types in `node` itself, not in its children."""
    annotation = getattr(node, "annotation", None) or getattr(node, "returns", None)
    if isinstance(annotation, ast.Name) and annotation.id == "TypeAlias":
        annotation = getattr(node, "value", None)
    elif isinstance(node, ast.Call) and getattr(node.func, "id", "") == "cast":
        annotation = next(iter(node.args), None)
    pending = [annotation] if annotation else []
    while pending:
        each = pending.pop()
        if isinstance(each, ast.Constant) and isinstance(each.value, str):
            yield each
        elif getattr(getattr(each, "value", None), "id", "") != "Literal":
            pending += ast.iter_child_nodes(each)


def read_at_definition(member: ast.stmt) -> set[str]:
    """The names that a class's `member` reads while the class is being defined."""
    nodes: list[ast.AST | None] = [member]
    if isinstance(member, ast.FunctionDef | ast.AsyncFunctionDef):
        nodes = [
            *member.decorator_list,
            *member.args.defaults,
            *member.args.kw_defaults,
        ]
    elif isinstance(member, ast.AnnAssign):
        nodes = [member.value]
    return NameUse(filter(None, nodes)).reads


def renamed(text: str, new_names: Mapping[str, str], is_member: bool = True) -> str:
    """A statement or a class's member, with the global names of `new_names` replaced."""
    heading = "class _:\n" * is_member
    source = SourceText(heading + text)

    def respelled(word: re.Match[str]) -> str:
        return new_names.get(word[0], word[0])

    def edits(node: ast.AST, hidden: set[str]) -> Iterator[Edit]:
        if isinstance(node, ast.Name) and node.id in new_names.keys() - hidden:
            yield (*source.range(node), new_names[node.id].encode())
        for quoted in quoted_types(node):
            spelled = re.sub(r"(?<![.\w])\w+", respelled, str(quoted.value))
            yield (*source.range(quoted), repr(spelled).encode())
        inner = hidden | local_names(node)
        # A function's defaults and annotations are read outside of it.
        outside = getattr(node, "args", None), getattr(node, "returns", None)
        for child in ast.iter_child_nodes(node):
            yield from edits(child, hidden if child in outside else inner)

    return source.edited(edits(ast.parse(heading + text), set())).removeprefix(heading)
