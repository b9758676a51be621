"""The interfaces of other PyTorch plug-ins, on gradiance's operators.

After `install()`, a program that imports one of them gets ours. Each is also a submodule, such as
`gradiance.compat.nvdiffrast.torch`.
"""

from ._importer import install

__all__ = ["install"]
