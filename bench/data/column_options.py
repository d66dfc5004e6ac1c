"""Resolve the column names in a `Source`'s options against a table's header."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from itertools import combinations

from bench.config.source import Source
from bench.data.feature_selection import DropReason
from bench.errors import InputError, call_all, format_option
from bench.io.column_names import resolve_names


@dataclass(frozen=True)
class ColumnOptions:
    """The columns that the options refer to, by their exact names in the header."""

    target: str
    group_by: str | None
    weight: str | None
    order_by: list[str]
    categorical: list[str]
    text: list[str]
    numeric: list[str]
    drop_reasons: dict[str, DropReason]
    """The columns that the options or the dataset config exclude from the features."""


def resolve_column_options(
    source: Source, header: list[str], config_drop: tuple[str, ...]
) -> ColumnOptions:
    """Match the names in `source`, and the dataset config's `config_drop`, to `header`."""
    if source.target is None:
        raise InputError(
            f"{format_option('target')} is required. Choose from: {', '.join(header[:30])}.",
            parameter="target",
        )
    requested = {
        "target": [source.target],
        "group_by": [source.group_by] if source.group_by else [],
        "weight": [source.weight] if source.weight else [],
        "order_by": source.order_by or (),
        "categorical": source.categorical,
        "text": source.text,
        "numeric": source.numeric,
        "drop": source.drop,
    }
    lookups = [partial(_find_columns, option, names, header) for option, names in requested.items()]
    lookups.append(partial(resolve_names, config_drop, header, "column to drop"))
    *matches, config_columns = call_all(lookups)
    columns = dict(zip(requested, matches, strict=True))
    for option in ("target", "group_by", "weight"):
        if len(columns[option]) > 1 or (option == "target" and not columns[option]):
            raise InputError(
                f"{format_option(option)} must name one column, not {getattr(source, option)!r}.",
                parameter=option,
            )
    (target,), numeric, categorical = columns["target"], columns["numeric"], columns["categorical"]
    drop_reasons = (
        dict.fromkeys(config_columns, DropReason.DATASET_CONFIG)
        | dict.fromkeys(columns["drop"], DropReason.REQUESTED)
        | dict.fromkeys(columns["group_by"], DropReason.GROUP_LABELS)
        | dict.fromkeys(columns["weight"], DropReason.SAMPLE_WEIGHTS)
    )
    if target in (*drop_reasons, *categorical, *columns["text"], *columns["order_by"]):
        raise InputError(f"Column {target!r} is the target, so no other option can name it.")
    for first, second in combinations(("numeric", "categorical", "text"), 2):
        if conflicts := [name for name in columns[first] if name in columns[second]]:
            raise InputError(
                f"Column {conflicts[0]!r} cannot be both {format_option(first)} and "
                f"{format_option(second)}."
            )
    return ColumnOptions(
        target=target,
        group_by=next(iter(columns["group_by"]), None),
        weight=next(iter(columns["weight"]), None),
        order_by=list(dict.fromkeys(columns["order_by"])),
        categorical=categorical,
        text=columns["text"],
        numeric=numeric,
        drop_reasons=drop_reasons,
    )


def _find_columns(option: str, names: Iterable[str], header: list[str]) -> list[str]:
    description = "target" if option == "target" else f"{format_option(option)} column"
    try:
        return resolve_names(names, header, description)
    except InputError as error:
        error.parameter = option
        raise
