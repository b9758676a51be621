"""`python -m gradiance.torch` rewrites this package's type stubs from the operators' descriptions."""

from pathlib import Path

from ._source import stubs

Path(__file__).with_name("__init__.pyi").write_text(stubs(), encoding="utf-8")
