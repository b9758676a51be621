"""Differentiable-rendering kernels for PyTorch, on CUDA and on the CPU.

`gradiance.torch` has the operators, `gradiance.compat` those of other plug-ins, and `gradiance.io` reads files.
"""

from . import _native

__version__ = _native.VERSION
