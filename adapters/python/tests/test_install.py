"""The switch itself, each time in an interpreter of its own."""

import subprocess
import sys

PROGRAM = """
import sys
import nvdiffrast.torch as dr
import tinycudann
from diff_gaussian_rasterization import GaussianRasterizer
from fused_ssim import fused_ssim
from gsplat.rendering import rasterization
from render import renderutils as ru
from simple_knn._C import distCUDA2
import gradiance.compat._settings as settings

for item in (dr.rasterize, tinycudann.Encoding, GaussianRasterizer, fused_ssim, rasterization, ru.lambert, distCUDA2):
    assert item.__module__.startswith("gradiance.compat."), item
print(__name__, sys.argv[1:], settings.true_silhouettes)
"""

WITH_GSPLAT = """
import importlib.util
import gradiance.compat, gradiance.compat.nvdiffrast.torch
assert importlib.util.find_spec("nvdiffrast").origin.startswith({folder!r})
{before}
gradiance.compat.install()
import gsplat.rendering, nvdiffrast.torch
from gradiance.compat.gsplat import rasterization
assert gsplat.rasterization is rasterization and gsplat.rendering.rasterization is rasterization
assert nvdiffrast.torch is gradiance.compat.nvdiffrast.torch
print(gsplat.DefaultStrategy)
"""


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def output_of(*arguments):
    return subprocess.run([sys.executable, *map(str, arguments)], stdout=subprocess.PIPE, text=True, check=True).stdout


def test_a_script_runs_unedited(tmp_path):
    write(tmp_path, {"train.py": PROGRAM, "render/renderutils/__init__.py": "raise RuntimeError('it compiles')"})
    printed = output_of("-m", "gradiance.compat", "--true-silhouettes", tmp_path / "train.py", "--help", "-x")
    assert printed == "__main__ ['--help', '-x'] True\n"


def test_an_installed_gsplat_keeps_all_but_its_rasteriser(tmp_path):
    originals = {
        "gsplat/__init__.py": "from .rendering import rasterization\nDefaultStrategy = 'theirs'",
        "gsplat/rendering.py": "rasterization = None",
        "nvdiffrast/__init__.py": "",
    }
    write(tmp_path, originals)
    for before in ("", "import gsplat, nvdiffrast"):
        write(tmp_path, {"train.py": WITH_GSPLAT.format(folder=str(tmp_path), before=before)})
        assert output_of(tmp_path / "train.py") == "theirs\n"
