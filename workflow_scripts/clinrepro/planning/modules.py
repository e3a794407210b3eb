"""Reads the package's own source, so that planning imports none of what the jobs import."""

import ast
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

from clinrepro.jobs import digest, digest_file

PACKAGE = Path(__file__).parents[1]


def discover(folder: str) -> list[str]:
    return sorted(path.stem for path in (PACKAGE / folder).glob("[!_.]*.py"))


def _path(module: str) -> Path:
    return PACKAGE.parent.joinpath(*module.split(".")).with_suffix(".py")


@cache
def _tree(module: str) -> ast.Module:
    return ast.parse(_path(module).read_bytes(), _path(module))


def _names(statement: ast.stmt, use: type[ast.expr_context]) -> Iterator[str]:
    return (
        node.id for node in ast.walk(statement) if isinstance(node, ast.Name) and isinstance(node.ctx, use)
    )


def _names_bound(statement: ast.stmt) -> Iterator[str]:
    if isinstance(statement, ast.ClassDef | ast.FunctionDef):
        yield statement.name
    elif isinstance(statement, ast.Import | ast.ImportFrom):
        yield from ((alias.asname or alias.name).partition(".")[0] for alias in statement.names)
    elif isinstance(statement, ast.Assign | ast.AnnAssign):
        yield from _names(statement, ast.Store)


@cache
def declared(module: str, name: str) -> Any:
    """One name from a module, running only the top-level statements that it depends on.

    This is how a model's Options are read without importing torch, even where they extend another model's.
    """
    wanted, needed, namespace = {name}, list[ast.stmt](), {"__name__": module}
    for statement in reversed(_tree(module).body):
        if not wanted.intersection(_names_bound(statement)):
            continue
        if isinstance(statement, ast.ImportFrom) and str(statement.module).startswith("clinrepro.models."):
            borrowed = ((alias.asname or alias.name, alias.name) for alias in statement.names)
            namespace |= {own: declared(statement.module, other) for own, other in borrowed if own in wanted}
        else:
            needed.insert(0, statement)
            wanted.update(_names(statement, ast.Load))
    exec(compile(ast.Module(needed, []), _path(module), "exec"), namespace)
    return namespace[name]


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    """Quicker than `ast.walk`, since most nodes are expressions, which hold no statement."""
    yield node
    for field in ("body", "handlers", "cases", "orelse", "finalbody"):
        for child in getattr(node, field, ()):
            yield from _statements(child)


@cache
def _examine(module: str) -> tuple[str, list[str], set[str]]:
    """A digest of its code, less comments, docstrings and layout; the modules and libraries it imports."""
    tree, imported = ast.parse(_path(module).read_bytes(), _path(module)), []
    for node in _statements(tree):
        if (
            isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef)
            and ast.get_docstring(node) is not None
        ):
            del node.body[0]
        elif isinstance(node, ast.Import):
            imported += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module:
            imported += [node.module, *(f"{node.module}.{alias.name}" for alias in node.names)]
    own = [name for name in imported if name.startswith("clinrepro.") and _path(name).is_file()]
    return digest(ast.unparse(tree)), own, {name.partition(".")[0] for name in imported}


@cache
def package_digest() -> str:
    """Of every byte. Quick, and unlike a syntax tree's digest the same under every version of Python."""
    return digest([digest_file(path) for path in sorted(PACKAGE.rglob("[!.]*.py"))])


@cache
def _reach(*modules: str) -> tuple[str, set[str]]:
    digests, libraries, queue = dict[str, str](), set[str](), list(modules)
    while queue:
        if (module := queue.pop()) not in digests:
            digests[module], own, others = _examine(module)
            queue += own
            libraries |= others
    return digest(digests), libraries


def code_digest(modules: Iterable[str]) -> str:
    """Covers the modules and all of the package that they import."""
    return _reach(*modules)[0]


def libraries_of(modules: Iterable[str]) -> set[str]:
    return _reach(*modules)[1]
