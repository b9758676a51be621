"""The library's description of each operator, with what every call looks up in it."""

import keyword
from collections import namedtuple
from dataclasses import dataclass
from typing import Any

from .. import _native

SAVED = "saved_"


@dataclass(frozen=True)
class Field:
    """A parameter or an output. `kind` and `role` name variants of the library's `Kind` and `Role`."""

    name: str
    kind: str
    is_differentiable: bool
    role: str = ""
    doc: str = ""
    default: object = None
    dtype: str | None = None
    axes: tuple[int, ...] = ()
    choices: tuple[str, ...] = ()
    builder: str | None = None

    @property
    def identifier(self) -> str:
        return self.name + "_" if keyword.iskeyword(self.name) else self.name


class Operator:
    """A parameter's *slot* is its place in `parameters`, and in the values of a call."""

    def __init__(self, native: _native.Operator) -> None:
        described = native.describe()
        self.native = native
        self.name: str = described["name"]
        self.doc: str = described["doc"]
        self.works_in_place: bool = described["works_in_place"]
        self.parameters = tuple(Field(**fields) for fields in described["parameters"])
        self.outputs = tuple(Field(**fields) for fields in described["outputs"])

        slots = list(enumerate(self.parameters))
        self.tensor_slots = tuple(slot for slot, field in slots if field.dtype)
        self.matrix_slots = tuple(slot for slot, field in slots if len(field.axes) == 2)
        self.device_slots = tuple(slot for slot, field in slots if field.kind == "Device")
        self.saved_slots = {field.name.removeprefix(SAVED): slot for slot, field in slots if field.role == "Saved"}
        self.upstream = frozenset(field.name for field in self.outputs if field.is_differentiable)
        self.gives_matrices = any(len(field.axes) == 2 for field in self.outputs)
        self.gives_tensors = all(field.kind == "Tensor" for field in self.outputs)
        self.has_known_shapes: bool = described["has_known_shapes"]

        has_several = len(self.outputs) > 1 and not self.works_in_place
        self.result_type = _named_tuple(described["type_name"] + "Outputs", self.outputs) if has_several else None


def _named_tuple(name: str, fields: tuple[Field, ...]) -> Any:
    return namedtuple(name, [field.identifier for field in fields], module="gradiance.torch")


OPERATORS = {operator.name: operator for operator in map(Operator, _native.operators())}
