"""Read rows for prediction or testing, and parse them as the training table was parsed."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from bench.config.source import FileFormat
from bench.data.encoding import Schema
from bench.data.table import TableInfo
from bench.errors import InputError
from bench.io.cells import make_cell_error
from bench.io.column_names import match_name
from bench.io.columns.categories import find_nan_categories, parse_categories
from bench.io.columns.parsing import ParsedColumn, TableParser
from bench.io.columns.spec import NUMBER_PLACEHOLDER, Column
from bench.io.columns.target import drop_rows_without_target, find_usable_rows
from bench.io.files.layout import LayoutHints
from bench.io.files.reading import (
    RawTable,
    TableInput,
    annotate_input_errors,
    convert_to_pandas,
    read_raw_table,
    to_stripped_text,
)
from bench.utils.formatting import pluralize


@dataclass(frozen=True)
class NewRows:
    """The result of `read_new_rows`."""

    original: pd.DataFrame
    """Every input column, unparsed."""
    values: pd.DataFrame
    """The model's columns, typed as in `Table.features` but indexed by line or row number."""
    notes: tuple[str, ...]
    unparsed: dict[str, np.ndarray] = field(default_factory=dict)
    """A mask of the unparseable cells, by column name."""


def read_new_rows(
    data: TableInput,
    info: TableInfo,
    schema: Schema,
    file_format: FileFormat,
    *,
    labelled: bool = False,
) -> NewRows:
    """Read the feature columns of `info` from `data`.

    If `labelled`, also read the target and the sample weights, and drop the rows that have no
    target or a weight of 0. Otherwise, keep every row.
    """
    data, columns = (
        convert_to_pandas(data),
        [column for column in info.columns if column.role != "dropped"],
    )
    if labelled:
        columns.append(info.target_column)
        weight_columns = (column for column in info.columns if column.name == info.weight)
        columns += [column.model_copy(update={"role": "numeric"}) for column in weight_columns]
    names = [column.name for column in columns if not column.source]
    all_categories = set().union(*schema.categories.values())
    with annotate_input_errors(data):
        hints = LayoutHints(names, all_categories, has_all_columns=True, keep_all_rows=not labelled)
        raw = read_raw_table(data, file_format, hints)
        # pandas numbers the columns of a file without a header from 0.
        if not raw.has_header or (not info.has_header and "0" in raw.frame):
            raw = replace(raw, frame=_assign_positional_names(raw, info))
        matched_names = _match_columns(
            names, list(raw.frame), [column.name for column in info.columns]
        )
        target = info.target if labelled else None
        raw = (
            drop_rows_without_target(raw, matched_names[info.target], is_numeric=True)
            if labelled
            else raw
        )
        cells = {name: raw.frame[match] for name, match in matched_names.items()}
        cells |= {name: cells[name].rename(name) for name in names if matched_names[name] != name}
        if isinstance(data, pd.DataFrame):
            for column in columns:
                if column.role == "categorical" and not (column.source or column.nan_is_missing):
                    column_index = raw.frame.columns.get_loc(matched_names[column.name])
                    _check_nan_is_unambiguous(
                        data, column_index, raw, schema.categories.get(column.name, ())
                    )
        parser = TableParser(
            cells,
            columns,
            file_format,
            raw.separator,
            target=target,
            training_categories=schema.categories,
        )
        parsed = parser.parse()
        arrays = {
            column.name: (
                _parse_companion(column, parsed[column.source], raw, schema)
                if column.source
                else parsed[column.name].values
            ).array
            for column in columns
        }
        values = pd.DataFrame(arrays, raw.frame.index)
        notes = [*raw.notes, *(note for result in parsed.values() for note in result.notes)]
        if not labelled:
            unparsed = {
                name: values.index.isin(result.unparsed_rows)
                for name, result in parsed.items()
                if result.unparsed_rows is not None
            }
            return NewRows(raw.frame, values, tuple(notes), unparsed)
        is_kept, row_notes = find_usable_rows(values[info.target], values.get(info.weight))
    return NewRows(raw.frame[is_kept], values[is_kept], (*notes, *row_notes))


def _parse_companion(
    column: Column, source: ParsedColumn, raw: RawTable, schema: Schema
) -> pd.Series:
    """Return a companion's values, from the affixes of its `source` column.

    A number without an affix takes its label from a column with the companion's name, if `raw`
    has one, as `Run.table` does.
    """
    labels = (
        pd.Series(NUMBER_PLACEHOLDER, raw.frame.index) if source.labels is None else source.labels
    )
    if column.name in raw.frame:
        labels = labels.mask(labels == NUMBER_PLACEHOLDER, to_stripped_text(raw.frame[column.name]))
    return parse_categories(labels, schema.categories[column.name])[0]


def _check_nan_is_unambiguous(
    data: pd.DataFrame, column_index: int, raw: RawTable, categories: tuple[str, ...]
) -> None:
    if len(meanings := find_nan_categories(categories)) < 2:
        return
    cells = data.iloc[raw.frame.index, column_index].set_axis(raw.frame.index)
    if cells.hasnans:
        alternatives = " or ".join(
            repr(category) if category else "a missing value" for category in meanings
        )
        raise make_cell_error(
            cells[cells.isna()],
            f"could be {alternatives}: the model distinguishes them, but pandas reads each as "
            "NaN. Pass the file's path, read it with keep_default_na=False, or write missing "
            "values as ''.",
        )


def _match_columns(
    required: list[str], header: list[str], training_names: list[str]
) -> dict[str, str]:
    """Return the name in `header` of each `required` column.

    A column that has one training column's exact name is never matched to another.
    """
    unassigned = [name for name in header if name not in training_names]
    matched_names = {
        name: name if name in header else match_name(name, unassigned) for name in required
    }
    if missing := [repr(name) for name, match in matched_names.items() if match is None]:
        raise InputError(
            f"The model needs the {pluralize('column', len(missing))} {', '.join(missing[:10])}, "
            f"but the input has only {', '.join(header[:30])}."
        )
    return {name: match for name, match in matched_names.items() if match}


def _assign_positional_names(raw: RawTable, info: TableInfo) -> pd.DataFrame:
    """Name headerless columns, which must be the training file's, with or without the target."""
    input_names = [column.name for column in info.columns if not column.source]
    if info.has_header:
        first_line = ", ".join(to_stripped_text(raw.frame.iloc[0, :30])) if len(raw.frame) else ""
        raise InputError(
            f"The first line ({first_line[:200]}) names none of the model's columns, which are "
            f"matched by name: {', '.join(input_names[:30])}."
        )
    frame, all_names = raw.frame, sorted([*input_names, info.target], key=int)
    is_last_column_empty = (to_stripped_text(frame.iloc[:, -1]) == "").all()
    if is_last_column_empty and frame.shape[1] > len(all_names):
        frame = frame.iloc[:, :-1]
    elif is_last_column_empty and frame.shape[1] == len(all_names) and all_names[-1] != info.target:
        raise InputError(
            "The last column is empty, so it is ambiguous whether the target is included. Add a "
            f"header with the training file's column numbers: {', '.join(input_names[:30])}."
        )
    for names in (input_names, all_names):
        if len(names) == frame.shape[1]:
            return frame.set_axis(names, axis="columns")
    raise InputError(
        f"Input without a header must have the training file's {len(all_names)} columns, or all "
        f"but the target. This input has {frame.shape[1]}."
    )
