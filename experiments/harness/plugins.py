"""A user's own objects, named as `module:object`, and the source files behind them."""

import re
import sys
from collections.abc import Collection
from importlib import import_module, invalidate_caches
from modulefinder import ModuleFinder
from pathlib import Path

from experiments.harness.errors import InputError, choose

PACKAGES = ("experiments", "sim", "netmodels", "protocols")
_NAME = re.compile(r"[^\W\d]\w*(\.[^\W\d]\w*)*:[^\W\d]\w*")


def is_plugin(name: object) -> bool:
    return isinstance(name, str) and bool(_NAME.fullmatch(name.strip()))


def choose_or_plugin(kind: str, name: str, known: Collection[str]) -> str:
    """A known name in any case, or a plug-in's as it was written."""
    if is_plugin(name):
        return name.strip()
    if ":" in str(name):
        raise InputError(f"{kind} is {name!r}: write a plug-in as module:object, with no folder")
    return choose(kind, name, known)


def search(folder: Path) -> None:
    """Last, so that a user's file hides no library. Worker processes inherit this."""
    if (entry := str(folder.resolve())) not in sys.path:
        sys.path.append(entry)


def load(name: str) -> object:
    module_name, attribute = name.split(":")
    if module_name not in sys.modules:
        search(Path.cwd())
        invalidate_caches()
    try:
        module = import_module(module_name)
    except Exception as error:
        raise InputError(
            f"cannot import {module_name} for {name}: {type(error).__name__}: {error}"
        ) from error
    if not hasattr(module, attribute):
        raise InputError(f"{name} names nothing: {module!r} has no {attribute}")
    return getattr(module, attribute)


def sources(name: str) -> dict[str, bytes]:
    """The plug-in's file and those that it imports from the same folder, by relative path."""
    load(name)
    module_name = name.split(":")[0]
    top = sys.modules[module_name.split(".")[0]]
    if not (origin := getattr(sys.modules[module_name], "__file__", None)):
        raise InputError(f"{name} must be in a file, so that the run can record its code")
    home = Path(next(iter(getattr(top, "__path__", [origin])))).resolve()
    root, files = home.parent, {Path(origin).resolve(), *home.rglob("*.py")}
    if root.name not in ("site-packages", "dist-packages"):  # where the neighbours are libraries
        finder = ModuleFinder([str(root)], excludes=list(PACKAGES))
        finder.run_script(origin)
        files |= {Path(f).resolve() for m in finder.modules.values() if (f := m.__file__)}  # type: ignore[attr-defined]
    inside = sorted(file for file in files if file.is_relative_to(root))
    return {file.relative_to(root).as_posix(): file.read_bytes() for file in inside}
