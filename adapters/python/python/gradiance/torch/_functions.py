"""The public function of each operator: what it does around a call, and its making."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_compiling

from . import _compiled, _eager, _source
from ._schema import Operator


def _by_columns(operator: Operator, values: Sequence[Any]) -> tuple[Any, ...]:
    """The library lists a matrix by columns, and torch by rows. One copy serves both passes."""
    values = list(values)
    for slot in operator.matrix_slots:
        matrix = values[slot]
        if isinstance(matrix, Tensor) and matrix.ndim >= 2 and matrix.layout == torch.strided:
            values[slot] = matrix.mT.contiguous()
    return tuple(values)


def _by_rows(operator: Operator, results: Sequence[Any]) -> list[Any]:
    named = zip(operator.outputs, results, strict=True)
    return [result.mT.contiguous() if len(field.axes) == 2 else result for field, result in named]


def _compute(operator: Operator, values: tuple[Any, ...], run: Callable[..., Sequence[Any]] = _eager.run) -> Any:
    results = run(operator, _by_columns(operator, values) if operator.matrix_slots else values)
    if operator.gives_matrices:
        results = _by_rows(operator, results)
    return results[0] if operator.result_type is None else operator.result_type(*results)


def _compute_in_graph(operator: Operator, values: tuple[Any, ...]) -> Any:
    return _compute(operator, values, _compiled.run)


_compute_outside_graph = _compiled.outside_graph(_compute)
_update_outside_graph = _compiled.outside_graph(_eager.update)


def _is_making_fx() -> bool:
    return torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.PROXY) is not None


def way_to_run(operator: Operator, values: tuple[Any, ...]) -> Callable[..., Any]:
    """The public function calls the result itself. A graph then breaks there, and not in code that all operators
    share, which the compiler would compile for each until it gave up."""
    if not is_compiling():
        # These would note the making of each result, and not the kernel that fills it.
        if torch._C._is_tracing() or torch._C._len_torch_dispatch_stack() and _is_making_fx():
            raise NotImplementedError(f"{operator.name} can be traced only by torch.compile and torch.export")
        return _eager.update if operator.works_in_place else _compute
    if operator.works_in_place:
        return _update_outside_graph
    return _compute_in_graph if _compiled.can_trace(operator, values) else _compute_outside_graph


def define(operator: Operator, module: str) -> dict[str, Any]:
    """The operator's function and the type of its result, by name.

    It is made from source, as a dataclass's methods are: Python then binds its arguments, and tools see a signature.
    """
    scope: dict[str, Any] = {"_operator": operator, "_way_to_run": way_to_run}
    exec(_source.definition(operator), scope)
    function = scope[operator.name]
    function.__module__ = module
    function.__doc__ = _source.docstring(operator)
    result_types = [operator.result_type] if operator.result_type else []
    return {item.__name__: item for item in (function, *result_types)}
