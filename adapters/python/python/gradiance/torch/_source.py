"""An operator as Python text: its function, its docstring and its stub."""

import math
import re
import textwrap

from ._schema import OPERATORS, SAVED, Field, Operator

_TYPES = {
    "Tensor": "Tensor",
    "Tensors": "Sequence[Tensor]",
    "Levels": "int | Plan | Sequence[Tensor]",
    "Bool": "bool",
    "Integer": "int",
    "Number": "float",
    "Sizes": "Sequence[int]",
    "Numbers": "Sequence[float]",
    "Prepared": "Plan",
    "Device": "torch.device | str",
}

_EXCEPTIONS = {"Driver": "RuntimeError", "OutOfMemory": "torch.OutOfMemoryError"}

_STUBS_HEADER = """\
# Written by `python -m gradiance.torch`.
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor

from .._native import Plan as Plan
from ._initial import brdf_table as brdf_table
from ._initial import initial_table as initial_table
from ._initial import initial_weights as initial_weights

def __getattr__(name: str) -> Callable[..., Any]: ...
"""


def _type(field: Field) -> str:
    return f"Literal[{', '.join(map(repr, field.choices))}]" if field.choices else _TYPES.get(field.kind, "Any")


def _result_type(field: Field) -> str:
    return "list[Tensor]" if field.kind == "Tensors" else _type(field)


def _arguments(operator: Operator) -> tuple[list[Field], list[Field]]:
    """Those that must be given, after any that are changed in place; and those that have a default."""
    given = [field for field in operator.parameters if field.role != "Saved"]
    required = [field for field in given if field.role == "Required" and field.kind != "Device"]
    targets = operator.outputs if operator.works_in_place else ()
    return [*targets, *required], [field for field in given if field not in required]


def _signature(operator: Operator, *, is_typed: bool) -> list[str]:
    required, optional = _arguments(operator)
    parts = [f"{field.identifier}: {_type(field)}" if is_typed else field.identifier for field in required]
    parts += ["*"] if optional else []
    for field in optional:
        default = "float('inf')" if field.default == math.inf else repr(field.default)
        annotation = _type(field) + (" | None" if field.default is None else "")
        parts.append(f"{field.identifier}: {annotation} = {default}" if is_typed else f"{field.identifier}={default}")
    return parts


def definition(operator: Operator) -> str:
    values = "".join("None, " if field.role == "Saved" else f"{field.identifier}, " for field in operator.parameters)
    targets = "".join(f"{field.identifier}, " for field in operator.outputs)
    arguments = f"_operator, _values, ({targets})" if operator.works_in_place else "_operator, _values"
    return (
        f"def {operator.name}({', '.join(_signature(operator, is_typed=False))}):\n"
        f"    _values = ({values})\n"
        f"    return _way_to_run(_operator, _values)({arguments})"
    )


def _prose(rustdoc: str) -> str:
    """Without the links, and the sections that only concern Rust."""
    text = re.sub(r"(?m)^ ", "", rustdoc)
    text = re.sub(r"(?ms)^# Examples.*", "", text)
    text = re.sub(r"(?ms)^# Speed.*?(?=^# |\Z)", "", text)
    text = re.sub(r"\[([^][]*)\]\([\w:#-]+\)|\[(`[\w:]+`)\]", lambda link: link[1] or link[2], text)
    text = re.sub(r"`Error::(\w+)`", lambda error: f"`{_EXCEPTIONS.get(error[1], 'ValueError')}`", text)
    return text.replace("```text", "```").strip()


def _summary(field: Field) -> str:
    if field.builder:
        return f"from `{field.builder}`"
    if not field.dtype or field.kind == "Levels":
        return _type(field)
    shape = f" [.., {', '.join(map(str, field.axes))}]" if field.axes else ""
    return ("list of " if field.kind == "Tensors" else "") + field.dtype + shape


def docstring(operator: Operator) -> str:
    def entry(field: Field) -> str:
        is_target = operator.works_in_place and field in operator.outputs
        doc = "Changed in place." if is_target else " ".join(_prose(field.doc).split())
        line = f"{field.identifier} ({_summary(field)})" + (f": {doc}" if doc else "")
        return textwrap.fill(line, 116, initial_indent="    ", subsequent_indent="        ")

    required, optional = _arguments(operator)
    lines = [_prose(operator.doc), "", "Args:", *map(entry, required + optional)]
    if not operator.works_in_place:
        lines += ["", "Returns:", *map(entry, operator.outputs)]
    if any(field.axes for field in operator.parameters + operator.outputs):
        lines += ["", "A shape in the text counts vectors or matrices. Their own axes, shown after `..`, follow it."]
    if any(SAVED in line for line in lines):
        lines += ["", f"Autograd supplies what the text calls `{SAVED}...`."]
    return "\n".join(lines)


def stub(operator: Operator) -> str:
    text = ""
    result = "None" if operator.works_in_place else _result_type(operator.outputs[0])
    if operator.result_type:
        result = operator.result_type.__name__
        fields = "".join(f"    {field.identifier}: {_result_type(field)}\n" for field in operator.outputs)
        text = f"class {result}(NamedTuple):\n{fields}\n"
    return text + f"def {operator.name}({', '.join(_signature(operator, is_typed=True))}) -> {result}: ...\n"


def stubs() -> str:
    return "\n".join([_STUBS_HEADER, *(stub(OPERATORS[name]) for name in sorted(OPERATORS))])
