"""Finds the modules that are the user's own, which a cluster's nodes do not have."""

import os
import sys
from pathlib import Path

PACKAGE = Path(__file__).parent


def _is_installed(path: str) -> bool:
    parts = Path(path).parts
    is_standard = path.startswith(
        (os.path.dirname(os.__file__), os.path.join(sys.base_prefix, "lib"))
    )
    return is_standard or "site-packages" in parts or "dist-packages" in parts


def _imported() -> set[Path]:
    """The file of each top-level module, and the folders of each package."""
    found: set[Path] = set()
    for name, module in list(sys.modules.items()):
        is_top = "." not in name and name != "__main__"
        if spec := is_top and getattr(module, "__spec__", None):
            places = spec.submodule_search_locations or ([spec.origin] if spec.has_location else [])
            found.update(Path(place) for place in places if not _is_installed(place))
    return {place.absolute() for place in found if place.exists()}


def find() -> tuple[list[str], list[Path]]:
    """The folders to import them from, and their files.

    They are those that were imported, and for imports within functions, the other modules and
    packages on the path. A folder without `__init__.py` may be full of data, so it gives only code.
    """
    path = [os.path.abspath(entry) for entry in sys.path]
    folders = [entry for entry in path if os.path.isdir(entry) and not _is_installed(entry)]
    tops = _imported()
    for folder in map(Path, folders):
        tops.update(folder.glob("*.py"), (init.parent for init in folder.glob("*/__init__.py")))
    tops.discard(PACKAGE)
    files = []
    for top in tops:
        within = top.rglob("*" if (top / "__init__.py").exists() else "*.py")
        files += [one for one in (top, *within) if one.is_file() and "__pycache__" not in one.parts]
    folders += sorted({str(top.parent) for top in tops} - set(folders))
    return folders, sorted(files)
