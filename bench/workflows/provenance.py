"""Describe the software and hardware that computed a result."""

import platform
from importlib import metadata

import joblib
from llvmlite.binding import get_host_cpu_name
from threadpoolctl import threadpool_info

from bench.config.version import VERSION
from bench.utils.formatting import format_count

_LIBRARIES = (
    "numba",
    "numpy",
    "scipy",
    "pandas",
    "scikit-learn",
    "optuna",
    "keras-tuner",
    "keras",
    "tensorflow",
)


def get_versions() -> dict[str, str]:
    """Return the versions of this package, Python and the libraries that affect results."""
    versions = {"tunebench": VERSION, "python": platform.python_version()}
    return versions | {name: metadata.version(name) for name in _LIBRARIES}


def describe_machine() -> str:
    """Return the platform details that affect speed and rounding, and none that identify a user."""
    blas_names = {
        f"{library['internal_api']} {library.get('architecture', '')}".strip()
        for library in threadpool_info()
        if library["user_api"] == "blas"
    }
    system = f"{platform.system()} {platform.machine()} ({get_host_cpu_name()})"
    return ", ".join([system, format_count(joblib.cpu_count(), "core"), *sorted(blas_names)])
