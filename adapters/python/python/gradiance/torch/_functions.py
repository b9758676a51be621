"""The public function of each operator: what it does around a call, and its making."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from . import _compiled, _eager, _source
from ._passes import Output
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


def _gathered(operator: Operator, outputs: list[Output]) -> list[Any]:
    """An item for each output of the schema."""
    results = []
    for field in operator.outputs:
        items = [item for name, _, item in outputs if name == field.name]
        if len(field.axes) == 2:
            items = [item.mT.contiguous() for item in items]
        results.append(items if field.kind == "Tensors" else items[0])
    return results


def compute(operator: Operator, values: Sequence[Any]) -> Any:
    if operator.matrix_slots:
        values = _by_columns(operator, values)
    if not torch.compiler.is_compiling():
        outputs = _eager.run(operator, values)
    elif _compiled.can_trace(operator, values):
        outputs = _compiled.run(operator, values)
    else:
        outputs = _run_outside_graph(operator, values)
    if operator.gives_tensors and not operator.gives_matrices:
        results = [item for _, _, item in outputs]
    else:
        results = _gathered(operator, outputs)
    return results[0] if operator.result_type is None else operator.result_type(*results)


def update(operator: Operator, values: Sequence[Any], targets: Sequence[Tensor]) -> None:
    run = _update_outside_graph if torch.compiler.is_compiling() else _eager.update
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
