"""Build a `Table` from the raw cells of a training file."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from bench.config.source import Source
from bench.data.column_options import ColumnOptions, resolve_column_options
from bench.data.column_parsing import (
    filter_rows,
    get_explicit_sentinels,
    infer_columns,
    mark_nan_as_missing,
    parse_columns,
)
from bench.data.companions import insert_companions, remove_unused_companions
from bench.data.feature_selection import (
    FeatureSelection,
    format_drop_notes,
    is_id_column,
    is_row_identifier,
    make_dropped_column,
    select_features,
)
from bench.data.splitting.explicit import (
    find_time_of_day_columns,
    parse_group_labels,
    parse_required_group_labels,
    validate_order_values,
)
from bench.data.table import Table, TableInfo
from bench.errors import InputError
from bench.io.columns.parsing import ParsedColumn
from bench.io.columns.spec import Column, Role
from bench.io.columns.target import check_target_varies, drop_rows_without_target, find_usable_rows
from bench.io.files.reading import RawTable, TableInput, convert_to_pandas, to_stripped_text


@dataclass(frozen=True)
class LoadedTable:
    """A table, with the columns from which its groups and its time order will be derived."""

    table: Table
    group_labels: dict[str, pd.Series]
    """The text of the `group_by` column or, without one, of each dropped ID column."""
    order_values: dict[Column, pd.Series]
    """The values of the `order_by` columns."""


def build_table(
    raw: RawTable, data: TableInput, source: Source, table_name: str, config_drop: tuple[str, ...]
) -> LoadedTable:
    """Parse the cells `raw` that were read from `data`, and select the rows and the features.

    `config_drop` names the columns that the dataset config drops.
    """
    header = list(raw.frame)
    if not len(raw.frame):
        raise InputError("The table has no rows of data.")
    options = resolve_column_options(source, header, config_drop)
    target, weight = options.target, options.weight
    sentinels = get_explicit_sentinels(source)
    raw = drop_rows_without_target(raw, target, sentinels, is_numeric=target in options.numeric)
    used_columns = _infer_used_columns(raw.frame, source, options)
    parsed, parsing_notes = parse_columns(raw.frame, used_columns, source, raw.separator, target)
    is_kept, row_notes = find_usable_rows(
        parsed[target].values, parsed[weight].values if weight else None
    )
    frame = raw.frame[is_kept]
    parsed = {name: filter_rows(result, is_kept) for name, result in parsed.items()}
    check_target_varies(parsed[target].values)

    candidates = {
        column.name: parsed[column.name]
        for column in used_columns
        if column.name != target and column.name not in options.drop_reasons
    }
    if not raw.separator:
        candidates = mark_nan_as_missing(candidates, convert_to_pandas(data), header)
    candidates = insert_companions(candidates, header)
    companion_names = [name for name in candidates if name not in parsed]
    selection = select_features(
        candidates,
        frame.index,
        parsed[target].values,
        forced_names=[*options.categorical, *options.numeric, *options.text, *companion_names],
        text_names=options.text,
        unnamed_columns=raw.unnamed_columns,
    )
    selection = remove_unused_companions(selection, candidates)
    columns = _list_columns(header, options, parsed, selection)
    column_notes = format_drop_notes(columns)
    if not selection.frame.shape[1]:
        raise InputError(" ".join(["No column is left to use as a feature.", *column_notes]))

    target_values = parsed[target].values.to_numpy(np.float64, copy=True)
    model_columns = [parsed[name] for name in (*selection.frame, target, weight) if name in parsed]
    is_standard_csv = _is_standard_csv(raw, model_columns) and is_kept.all()
    notes = [*raw.notes, *parsing_notes, *parsed[target].notes, *row_notes]
    info = TableInfo(
        name=table_name,
        target=target,
        columns=columns,
        target_column=parsed[target].column,
        weight=weight,
        standard_csv_path=str(Path(data).absolute()) if is_standard_csv else "",
        has_header=raw.has_header,
        checksum=raw.checksum or _compute_checksum(selection.frame, target_values),
        unit=parsed[target].column.unit or "",
        notes=(*notes, *selection.notes, *column_notes),
        group_by=options.group_by,
        order_by=" and ".join(options.order_by) or None,
        index_name=str(frame.index.name),
    )
    group_labels = _collect_group_labels(frame, info)
    table = Table(
        info,
        selection.frame,
        target_values,
        line_numbers=frame.index.to_numpy(np.int64),
        weights=parsed[weight].values.to_numpy() if weight else None,
        ids=_find_row_ids(frame, selection),
    )
    order_values = {
        parsed[name].column: validate_order_values(parsed[name], frame[name])
        for name in options.order_by
    }
    return LoadedTable(table, group_labels, order_values)


def _infer_used_columns(
    frame: pd.DataFrame, source: Source, options: ColumnOptions
) -> list[Column]:
    """Return the columns to parse: the candidate features, target, weights and time order."""
    names = [
        name
        for name in frame
        if name not in options.drop_reasons or name in (*options.order_by, options.weight)
    ]
    roles: dict[str, Role] = dict.fromkeys([*options.categorical, *options.text], "categorical")
    roles |= dict.fromkeys(find_time_of_day_columns(frame, options.order_by), "time")
    numeric_names = [*options.numeric, options.target]
    if options.weight:
        numeric_names.append(options.weight)
    columns = infer_columns(frame, names, source, numeric_names, roles)
    if options.target in options.numeric:
        index = names.index(options.target)
        columns[index] = columns[index].model_copy(update={"affix_policy": "ignore"})
    return columns


def _list_columns(
    header: list[str],
    options: ColumnOptions,
    parsed: dict[str, ParsedColumn],
    selection: FeatureSelection,
) -> tuple[Column, ...]:
    """Return every column but the target in `header` order, each followed by its companion."""
    columns = selection.columns | {
        name: make_dropped_column(name, reason) for name, reason in options.drop_reasons.items()
    }
    if weight := options.weight:  # Keep its format: the weights of new rows are parsed alike.
        update = {"role": "dropped", "reason": columns[weight].reason}
        columns[weight] = parsed[weight].column.model_copy(update=update)
    companions = {column.source: column for column in columns.values()}
    pairs = [(columns[name], companions.get(name)) for name in header if name != options.target]
    return tuple(column for pair in pairs for column in pair if column)


def _collect_group_labels(frame: pd.DataFrame, info: TableInfo) -> dict[str, pd.Series]:
    if info.group_by:
        return {info.group_by: parse_required_group_labels(frame[info.group_by])}
    return {
        column.name: parse_group_labels(frame[column.name])
        for column in info.columns
        if column.role == "dropped" and is_id_column(column.name, frame[column.name])
    }


def _find_row_ids(frame: pd.DataFrame, selection: FeatureSelection) -> pd.Series | None:
    # A column that an option dropped may be private, and is not in `selection`.
    for name, reason in selection.drop_reasons.items():
        if is_row_identifier(name, frame[name], reason):
            return to_stripped_text(frame[name]).reset_index(drop=True)
    return None


def _is_standard_csv(raw: RawTable, columns: list[ParsedColumn]) -> bool:
    """Return whether `pandas.read_csv` with its defaults would give the values in `columns`."""
    are_standard = (
        parsed.is_pandas_readable
        and not (parsed.notes or parsed.column.sentinels or parsed.column.role == "time")
        for parsed in columns
    )
    return raw.separator == "," and not raw.notes and all(are_standard)


def _compute_checksum(features: pd.DataFrame, target: np.ndarray) -> str:
    hashes = pd.util.hash_pandas_object(features, index=False).to_numpy()
    return hashlib.sha256(hashes.tobytes() + target.tobytes()).hexdigest()
