"""Answering imports of the other plug-ins' names."""

import importlib
import sys
from collections.abc import Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import ModuleType

from . import _settings

_REPLACED = {
    "diff_gaussian_rasterization",
    "fused_ssim",
    "gsplat",
    "gsplat.rendering",
    "nvdiffrast",
    "nvdiffrast.torch",
    "simple_knn",
    "simple_knn._C",
    "tinycudann",
}


def _replacement(name: str) -> str | None:
    """The module of ours that stands for `name`."""
    if name in _REPLACED:
        return f"{__package__}.{name}"
    # Programs keep this one inside their own tree.
    if name.rpartition(".")[2] == "renderutils" and not name.startswith(f"{__package__}."):
        return f"{__package__}.renderutils"
    return None


def _is_ours(module: ModuleType | None) -> bool:
    return getattr(module, "__name__", "").startswith(f"{__package__}.")


def _patch_gsplat() -> None:
    from .gsplat import rasterization

    for name in ("gsplat", "gsplat.rendering"):
        if name in sys.modules:
            vars(sys.modules[name])["rasterization"] = rasterization


class _Alias(Loader):
    def __init__(self, ours: str) -> None:
        self.ours = ours

    def exec_module(self, module: ModuleType) -> None:
        # An import gives whatever is listed under its name once the module has run.
        sys.modules[module.__name__] = importlib.import_module(self.ours)


class _PatchedGsplat(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _patch_gsplat()


class _Finder(MetaPathFinder):
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        ours = _replacement(name)
        if ours is None or name == "gsplat.rendering" and not _is_ours(sys.modules.get("gsplat")):
            return None
        if name == "gsplat":
            # An installed gsplat keeps its strategies and exporters. A mere folder of that name has no origin.
            for finder in sys.meta_path:
                spec = None if finder is self else finder.find_spec(name, path, target)
                if spec is not None and spec.origin is not None:
                    spec.loader = _PatchedGsplat(name, spec.origin)
                    return spec
        return ModuleSpec(name, _Alias(ours))


_FINDER = _Finder()


def install(*, true_silhouettes: bool | None = None) -> None:
    """Makes later imports of the other plug-ins give gradiance's replacements, even where the originals are installed.

    With `true_silhouettes`, nvdiffrast's `antialias` becomes `gradiance.torch.antialias_edges`, which gives outlines
    their whole gradient at any tessellation. It is off at first, and `None` leaves it as it is.
    """
    if true_silhouettes is not None:
        _settings.true_silhouettes = true_silhouettes
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)
    for name, module in list(sys.modules.items()):
        if name == "gsplat":
            _patch_gsplat()
        elif _replacement(name) and not _is_ours(module) and name != "gsplat.rendering":
            del sys.modules[name]
