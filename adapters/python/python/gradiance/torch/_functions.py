"""The public function of each operator: what it does around a call, and its making."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor
from torch.compiler import is_compiling

from . import _compiled, _eager, _source
from ._schema import Operator

_run_outside_graph = _compiled.outside_graph(_eager.run)
_update_outside_graph = _compiled.outside_graph(_eager.update)


def _by_columns(operator: Operator, values: Sequence[Any]) -> list[Any]:
    """The library lists a matrix by columns, and torch by rows."""
    values = list(values)
    for slot in operator.matrix_slots:
        if isinstance(values[slot], Tensor) and values[slot].ndim >= 2:
            values[slot] = values[slot].mT
    return values


def _by_rows(operator: Operator, results: Sequence[Any]) -> list[Any]:
    named = zip(operator.outputs, results, strict=True)
    return [result.mT.contiguous() if len(field.axes) == 2 else result for field, result in named]


def compute(operator: Operator, values: Sequence[Any]) -> Any:
    if operator.matrix_slots:
        values = _by_columns(operator, values)
    if not is_compiling():
        results = _eager.run(operator, values)
    elif _compiled.can_trace(operator, values):
        results = _compiled.run(operator, values)
    else:
        results = _run_outside_graph(operator, values)
    if operator.gives_matrices:
        results = _by_rows(operator, results)
    return results[0] if operator.result_type is None else operator.result_type(*results)


def update(operator: Operator, values: Sequence[Any], targets: Sequence[Tensor]) -> None:
    run = _update_outside_graph if is_compiling() else _eager.update
    run(operator, values, targets)


def define(operator: Operator, module: str) -> dict[str, Any]:
    """The operator's function and the type of its result, by name.

    It is made from source, as a dataclass's methods are: Python then binds its arguments, and tools see a signature.
    """
    scope: dict[str, Any] = {"_operator": operator, "_compute": compute, "_update": update}
    exec(_source.definition(operator), scope)
    function = scope[operator.name]
    function.__module__ = module
    function.__doc__ = _source.docstring(operator)
    result_types = [operator.result_type] if operator.result_type else []
    return {item.__name__: item for item in (function, *result_types)}
