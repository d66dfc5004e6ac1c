"""Convert the tables and table options that a user passes to `Source` objects."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from bench.config.option_fields import get_options
from bench.config.source import Source
from bench.errors import InputError
from bench.io.datasets import expand_collection, load_builtin_datasets
from bench.io.files.reading import convert_to_pandas
from bench.io.files.unpacking import strip_archive_suffixes
from bench.storage.directory import sanitize_directory_name
from bench.utils.conversion import as_list

TableArgument: TypeAlias = str | os.PathLike[str] | pd.DataFrame | Source


def make_source(table: TableArgument, arguments: Mapping[str, Any]) -> Source:
    """Return the source of `table`, with the table options in `arguments` that are not None."""
    names = [name for name in get_options(Source) if arguments.get(name) is not None]
    return replace(
        _to_source(convert_to_pandas(table)), **{name: arguments[name] for name in names}
    )


def make_sources(
    tables: TableArgument | Iterable[TableArgument], arguments: Mapping[str, Any]
) -> list[Source]:
    """Return a source for each table, and for each dataset of a named collection."""
    return [
        make_source(member, arguments)
        for table in as_list(tables)
        for member in expand_collection(table)
    ]


def split_by_target(source: Source, targets: Sequence[str]) -> list[Source]:
    """Return one source per target, which drops the other targets."""
    targets = list(dict.fromkeys(map(str, targets)))
    return [
        replace(
            source,
            name=target,
            target=target,
            drop=(*source.drop, *(other for other in targets if other != target)),
        )
        for target in targets
    ]


def _to_source(table: TableArgument) -> Source:
    if isinstance(table, Source):
        return table
    if isinstance(table, pd.DataFrame):
        return Source(data=table)
    if not isinstance(table, str | os.PathLike):
        raise InputError(
            f"A table must be a dataset's name, a path or a DataFrame, not {type(table).__name__}."
        )
    path = Path(table)
    is_name = table in load_builtin_datasets() or not (path.suffix or path.exists())
    return Source(dataset=str(table)) if is_name or path.suffix == ".toml" else Source(data=path)


def make_short_names(sources: Sequence[Source]) -> list[str]:
    """Return a distinct name for each source that is valid as a directory name."""
    names: list[str] = []
    for source in sources:
        table = source.dataset or source.data
        default_name = (
            strip_archive_suffixes(table).stem if isinstance(table, str | Path) else "table"
        )
        stem = name = sanitize_directory_name(source.name or default_name)
        while name.casefold() in map(str.casefold, names):
            name = f"{stem}-{len(names) + 1}" if name == stem else f"{name}_"
        names.append(name)
    return names
