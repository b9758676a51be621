"""docs/api-python.txt lists what is public, and may only grow. Run this file to add what is new."""

import importlib
import inspect
import pkgutil
from pathlib import Path

import gradiance

LISTING = Path(__file__).parents[3] / "docs" / "api-python.txt"
INTERNAL = (".Frame.__init__", ".Module.__init__", ".extra_repr")


def public_modules():
    for found in pkgutil.walk_packages(gradiance.__path__, "gradiance."):
        if "._" not in found.name or found.name.endswith("simple_knn._C"):
            yield importlib.import_module(found.name)


def function_lines(name, function):
    """An option that goes by name has a line of its own, so that a new one changes no line."""
    parameters = [item.replace(annotation=item.empty) for item in inspect.signature(function).parameters.values()]
    options = [item for item in parameters if item.kind == item.KEYWORD_ONLY and item.default is not item.empty]
    yield f"{name}{inspect.Signature([item for item in parameters if item not in options])}"
    yield from (f"{name} option {option}" for option in options)


def class_lines(name, cls):
    if issubclass(cls, tuple):
        fields = (
            f"{field}={cls._field_defaults[field]!r}" if field in cls._field_defaults else field
            for field in cls._fields
        )
        yield f"{name}: named tuple of {', '.join(fields)}"
        return
    yield f"{name}: class"
    ours = [base for base in reversed(cls.__mro__) if base.__module__.startswith("gradiance.")]
    for key, member in {key: member for base in ours for key, member in vars(base).items()}.items():
        if (
            key.startswith("_")
            and key not in ("__init__", "__enter__", "__exit__")
            or f"{name}.{key}".endswith(INTERNAL)
        ):
            continue
        yield from function_lines(f"{name}.{key}", member) if inspect.isfunction(member) else [f"{name}.{key}"]


def current_lines():
    yield from (f"gradiance.{key}" for key in vars(gradiance) if key == "__version__")
    for module in public_modules():
        for key in getattr(module, "__all__", ()):
            item = getattr(module, key)
            yield from (class_lines if inspect.isclass(item) else function_lines)(f"{module.__name__}.{key}", item)
    for name, operator in gradiance.torch._schema.OPERATORS.items():
        for field in operator.parameters:
            yield from (f"gradiance.torch.{name} choice {field.identifier}={choice!r}" for choice in field.choices)


def new_lines():
    listed, current = set(LISTING.read_text(encoding="utf-8").splitlines()), set(current_lines())
    assert not listed - current, f"these were removed or changed, which breaks programs: {sorted(listed - current)}"
    return current - listed


def test_the_listing_is_complete():
    assert not new_lines(), f"run `python {__file__}`"


if __name__ == "__main__":
    lines = new_lines().union(LISTING.read_text(encoding="utf-8").splitlines())
    LISTING.write_text("".join(f"{line}\n" for line in sorted(lines)), encoding="utf-8")
