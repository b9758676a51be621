"""Checks of the originals' options."""

from collections.abc import Mapping
from typing import TypeVar

T = TypeVar("T")


def choose(name: str, given: object, choices: Mapping[str, T]) -> T:
    """What stands for the value `given` of the option `name`."""
    if not isinstance(given, str) or given not in choices:
        raise NotImplementedError(f"gradiance lacks {name}={given!r}; it has {', '.join(choices)}")
    return choices[given]


def refuse(**options: object) -> None:
    """Raises for an option that gradiance lacks, unless it is off."""
    for name, given in options.items():
        if given is not None and given is not False:
            raise NotImplementedError(f"gradiance lacks the option `{name}`")
