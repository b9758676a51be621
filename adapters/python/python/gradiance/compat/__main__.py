"""Runs a script that was written for other plug-ins on gradiance."""

import argparse
import runpy
import sys
from pathlib import Path

from . import install

parser = argparse.ArgumentParser(prog="python -m gradiance.compat", description=__doc__)
parser.add_argument("--true-silhouettes", action="store_true", help="give outlines their true gradients")
parser.add_argument("script", type=Path)
parser.add_argument("arguments", nargs=argparse.REMAINDER)
options = parser.parse_args()
if not options.script.exists():
    parser.error(f"there is no {options.script}")

install(true_silhouettes=options.true_silhouettes)
sys.argv = [str(options.script), *options.arguments]
sys.path[0] = str(options.script.resolve().parent)
runpy.run_path(sys.argv[0], run_name="__main__")
