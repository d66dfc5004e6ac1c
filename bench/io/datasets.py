"""Dataset configs, and their data files: bundled, in a data directory, or downloaded and cached."""

import hashlib
import logging
import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, Field, ValidationError

from bench.errors import InputError, format_option, make_unknown_name_error
from bench.utils.files import read_toml
from bench.utils.process import make_shared_context
from bench.utils.resources import DATASETS_DIRECTORY
from bench.utils.seeds import hash_json

T = TypeVar("T")

_DOWNLOAD_TIMEOUT_SECONDS = 20


class DatasetConfig(BaseModel, frozen=True, extra="forbid"):
    """A dataset's TOML file. Its keys are the fields from `description` on."""

    name: str
    directory: Path
    """The directory of the TOML file, and of `file` unless there is a `url`."""
    description: str = ""
    file: str
    url: str = ""
    sha256: str = ""
    target: str
    unit: str = ""
    rows: int | None = None
    """The number of leading rows to use, or None for all."""
    distinct: bool = False
    """Whether to drop rows that duplicate an earlier row in all columns that are not dropped."""
    shuffle_seed: int | None = Field(None, ge=0, lt=2**32)
    """The seed with which `DataFrame.sample` shuffles the rows, or None to keep their order."""
    plain_folds: bool = False
    """Whether to skip the detection of groups and time order, as the `shuffle` option does."""
    drop: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    recipes: tuple[str, ...] = ()
    source: str = ""
    credit: str = ""
    caveats: tuple[str, ...] = ()


@cache
def load_collections() -> dict[str, dict[str, DatasetConfig]]:
    """Return the built-in configs by collection: one per subdirectory, and `all` for the root."""
    configs_by_collection: dict[str, dict[str, DatasetConfig]] = {"all": {}}
    for path in sorted(DATASETS_DIRECTORY.rglob("*.toml")):
        collection = "all" if path.parent == DATASETS_DIRECTORY else path.parent.name
        configs_by_collection.setdefault(collection, {})[path.stem] = _read_config(path)
    return configs_by_collection


def load_builtin_datasets() -> dict[str, DatasetConfig]:
    """Return the configs of all built-in datasets by name."""
    return {
        name: config for configs in load_collections().values() for name, config in configs.items()
    }


def expand_collection(table: T) -> list[T | str]:
    """Return the dataset names in `table` if it names a collection, and otherwise `[table]`."""
    return (
        [*load_collections()[table]]
        if isinstance(table, str) and table in load_collections()
        else [table]
    )


def load_dataset_config(name: str) -> DatasetConfig:
    """Return the config for `name`, which is a built-in dataset or the path of a TOML file."""
    if name in load_builtin_datasets():
        return load_builtin_datasets()[name]
    if name.endswith(".toml"):
        return _read_config(Path(name))
    if name in load_collections():
        raise InputError(
            f"{name!r} is a collection of datasets. Specify one dataset, or run them as a suite.",
            parameter="dataset",
        )
    raise make_unknown_name_error("dataset", name, [*load_builtin_datasets(), *load_collections()])


def _read_config(path: Path) -> DatasetConfig:
    try:
        return DatasetConfig.model_validate(
            {"name": path.stem, "directory": path.parent} | read_toml(path)
        )
    except ValidationError as error:
        first_error = error.errors()[0]
        raise InputError(
            f"Invalid key {first_error['loc'][0]!r} in the dataset config {path}: "
            f"{first_error['msg']}.",
            parameter="dataset",
        ) from None


def fetch_dataset_file(config: DatasetConfig, data_dir: Path | None) -> Path:
    """Return the path of the data file, and download it unless it is bundled or in `data_dir`."""
    if not config.url:
        return config.directory / config.file
    directory = data_dir or os.environ.get("BENCH_DATA_DIR")
    if not directory or not (path := Path(directory) / config.file).is_file():
        return _download_file(config)
    if config.sha256 and hashlib.sha256(path.read_bytes()).hexdigest() != config.sha256:
        raise InputError(
            f"{path} does not match the dataset {config.name!r}: expected SHA-256 {config.sha256}. "
            f"Download it from {config.url}, or pass a custom table with {format_option('data')}."
        )
    return path


@make_shared_context
def _suppress_pooch_info_logs() -> Iterator[None]:
    import pooch

    logger = pooch.get_logger()  # `logging.getLogger` cannot find it by name.
    logger.addFilter(_is_warning)
    yield
    logger.removeFilter(_is_warning)


def _is_warning(record: logging.LogRecord) -> bool:
    return record.levelno >= logging.WARNING


def _download_file(config: DatasetConfig) -> Path:
    import pooch

    # Without a checksum, only the URL shows whether the cached file still matches the config.
    cache_key = config.name if config.sha256 else f"{config.name}-{hash_json(config.url)[:8]}"
    cache_dir = pooch.os_cache("tunebench") / cache_key
    downloader = pooch.HTTPDownloader(timeout=_DOWNLOAD_TIMEOUT_SECONDS)
    try:
        checksum = config.sha256 or None
        with _suppress_pooch_info_logs():
            path = pooch.retrieve(config.url, checksum, config.file, cache_dir, None, downloader)
        return Path(path)
    except (OSError, ValueError) as error:
        reason = type(error).__name__ if isinstance(error, OSError) else "checksum mismatch"
        raise InputError(
            f"The file {config.file} of the dataset {config.name!r} could not be downloaded "
            f"({reason}). Download it from {config.url} into {cache_dir}, or into a directory "
            f"specified by {format_option('data_dir')} or BENCH_DATA_DIR."
        ) from error
