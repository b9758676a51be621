"""Every operator of gradiance as a function on torch's tensors.

Required inputs go by position or by name, and the rest by name. Floats are float32, float16 or bfloat16, indices int32,
and masks bool or uint8; float results are float32. A vector is a last axis, and a matrix is `[.., row, column]`.
Several outputs come as a named tuple. `help` on a function gives its formula, shapes and gradients.
"""

from .._native import Plan
from ._functions import define as _define
from ._initial import brdf_table, initial_table, initial_weights
from ._schema import OPERATORS as _OPERATORS

_defined = {name: item for operator in _OPERATORS.values() for name, item in _define(operator, __name__).items()}
globals().update(_defined)
__all__ = ["Plan", "brdf_table", "initial_table", "initial_weights", *_defined]
