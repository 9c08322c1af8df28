"""The syntax tree of a function, without its comments, docstring and layout."""

import ast
import functools
import linecache
import types
import warnings
from collections.abc import Iterator
from typing import Any, TypeAlias

from seqmill import storage

_Function: TypeAlias = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


def syntax_of(code: types.CodeType) -> Any:
    """JSON data. It is the bytecode where the source is gone, or was edited since the import."""
    compiled, nodes = _parse(_source(code.co_filename))
    around = [node for node in nodes.get(code.co_firstlineno, []) if _holds(node, code)]
    if code not in compiled or not around:
        return _bytecode(code)
    return _plain(max(around, key=lambda node: node.col_offset))


def nested_code(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from nested_code(constant)


def _source(path: str) -> bytes | str:
    try:
        return storage.read(path)
    except OSError:
        return "".join(linecache.getlines(path))  # where notebooks keep their cells


@functools.lru_cache(maxsize=64)
def _parse(source: bytes | str) -> tuple[set[types.CodeType], dict[int, list[_Function]]]:
    """All code that the source compiles to, and its functions by first line."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
            compiled = set(nested_code(compile(tree, "", "exec", dont_inherit=True)))
    except (SyntaxError, ValueError):
        return set(), {}
    nodes: dict[int, list[_Function]] = {}
    for node in ast.walk(tree):
        if isinstance(node, _Function):
            first = [*getattr(node, "decorator_list", []), node][0]
            nodes.setdefault(first.lineno, []).append(node)
    return compiled, nodes


def _holds(node: _Function, code: types.CodeType) -> bool:
    """Tells apart the lambdas that share a line."""
    if not isinstance(node, ast.Lambda):
        return node.name == code.co_name
    start = (node.body.lineno, node.body.col_offset)
    end = (node.body.end_lineno, node.body.end_col_offset)
    return code.co_name == "<lambda>" and all(
        start <= (line, column) and (last_line, last_column) <= end
        for line, last_line, column, last_column in code.co_positions()
        if last_column
    )


def _plain(node: Any) -> Any:
    # Not ast.dump: this leaves out empty fields, which each version of Python adds to.
    if isinstance(node, ast.Constant):
        return repr(node.value)
    if isinstance(node, ast.AST):
        fields = {name: _plain(each) for name, each in ast.iter_fields(node)}
        return [type(node).__name__, {name: each for name, each in fields.items() if each}]
    if isinstance(node, list):
        return [_plain(each) for each in node if not _is_docstring(each)]
    return node


def _is_docstring(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _bytecode(value: Any) -> Any:
    if isinstance(value, types.CodeType):
        parts = value.co_code, value.co_exceptiontable, value.co_names, value.co_varnames
        return [repr(parts), list(map(_bytecode, value.co_consts))]
    return sorted(map(repr, value)) if isinstance(value, frozenset) else repr(value)
