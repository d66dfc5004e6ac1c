"""Tell installed libraries, whose version identifies their code, from code that may be edited."""

import sys
import sysconfig
from functools import cache
from importlib import metadata
from pathlib import Path

_STDLIB_DIRECTORIES = (sysconfig.get_path("stdlib"), str(Path(sys.base_exec_prefix, "DLLs")))
_SITE_DIRECTORIES = {"site-packages", "dist-packages"}


def get_library_version(module_name: str | None) -> str:
    """Return the name and version of an imported module's library, or '' for the user's code."""
    name = (module_name or "").partition(".")[0]
    package = sys.modules.get(name)
    if package is None or name == "__main__":
        return ""
    file = getattr(package, "__file__", None) or getattr(
        sys.modules.get(module_name or ""), "__file__", None
    )
    if name in sys.stdlib_module_names and (not file or file.startswith(_STDLIB_DIRECTORIES)):
        return f"{name} {sys.version_info[:2]}"
    is_installed = file and _SITE_DIRECTORIES.intersection(Path(file).parts)
    if name != "bench" and (not is_installed or name in _list_local_packages()):
        return ""
    version = getattr(package, "__version__", None) or _read_distribution_version(name)
    return f"{name} {version}" if version else ""


@cache
def _list_local_packages() -> frozenset[str]:
    """Return the packages installed from a directory or repository, which keep their version."""
    return frozenset(
        file.parts[0].removesuffix(".py")
        for directory in sys.path
        for marker in Path(directory).glob("*.dist-info/direct_url.json")
        if '"archive_info"' not in marker.read_text(encoding="utf-8")
        for file in metadata.Distribution.at(marker.parent).files or ()
    )


@cache
def _read_distribution_version(package_name: str) -> str:
    distributions = metadata.packages_distributions().get(package_name, ())
    return " ".join(sorted(map(metadata.version, distributions)))
