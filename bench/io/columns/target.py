"""Validate the target, and select the rows that have a usable target and weight."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from bench.errors import InputError, format_option
from bench.io.cells import MISSING_TOKENS, format_locations, make_cell_error, match_tokens
from bench.io.columns.numbers import NumberCells, is_float_literal_column
from bench.io.columns.parsing import mask_sentinel_cells
from bench.io.columns.roles import infer_column, sample_non_missing
from bench.io.columns.spec import Column
from bench.io.files.reading import RawTable, to_stripped_text
from bench.io.limits import MAX_MAGNITUDE
from bench.utils.formatting import format_count


def drop_rows_without_target(
    raw: RawTable, target: str, sentinels: Collection[str] = (), *, is_numeric: bool = False
) -> RawTable:
    """Return `raw` without the rows whose target is missing, and without a final totals row.

    Call this before the other columns are parsed, because such rows often hold annotations.
    """
    frame, notes = raw.frame, list(raw.notes)
    cells = frame[target]
    if isinstance(cells.dtype, pd.CategoricalDtype):
        cells = (
            to_stripped_text(cells)
            if cells.cat.categories.dtype.kind not in "iuf"
            else cells.astype(float)
        )
    cells = mask_sentinel_cells(cells, sentinels)
    frame = frame.assign(**{target: cells})
    is_missing = match_tokens(cells, MISSING_TOKENS) if cells.dtype == "str" else cells.isna()
    if is_missing.all():
        raise InputError(f"The target {target!r} has no values.", parameter="target")
    if is_missing.any():
        is_empty = (frame[is_missing].apply(to_stripped_text) == "").all(axis=1)
        notes += _describe_dropped_rows(is_empty, "with no values")
        notes += _describe_dropped_rows(~is_empty, "without a target")
        frame = frame[~is_missing]
    _check_target_role(frame[target], is_numeric)
    if _is_last_value_total(frame[target]):
        location = format_locations(frame.index[-1:])
        notes.append(f"Skipped {location} as totals: its target is the sum of the others.")
        frame = frame.iloc[:-1]
    return replace(raw, frame=frame, notes=tuple(notes))


def _check_target_role(cells: pd.Series, is_numeric: bool) -> None:
    if cells.dtype.kind in "iuf" or (
        cells.dtype == "str" and is_float_literal_column(sample_non_missing(cells))
    ):
        return  # Bare numbers are a valid target, even if they look like dates or codes.
    role = infer_column(cells.rename("")).role
    if role == "date" or (role == "categorical" and not is_numeric):
        message = (
            f"The target {cells.name!r} holds {'dates' if role == 'date' else 'text'}, such as "
            f"{str(cells.iloc[0])[:40]!r}. Regression requires a numeric column."
        )
        if role != "date" and sample_non_missing(cells).str.contains(r"\d").any():
            option = format_option("numeric", cells.name)
            message += f" Pass {option} to use the number in each cell that has one."
        raise InputError(message, parameter="target")


def _is_last_value_total(cells: pd.Series) -> bool:
    """Return whether the last value is the sum of the others."""
    if cells.dtype == "str":
        numbers = NumberCells(cells)
        column = numbers.infer_unit_and_format(Column(name=str(cells.name), role="numeric"))
        # The other columns, which may determine the decimal mark, are not parsed yet.
        marks = [numbers.detected_decimal] if numbers.detected_decimal else ["point", "comma"]
        candidates = [pd.Series(numbers.convert(column, mark == "comma").values) for mark in marks]
    else:
        candidates = [pd.to_numeric(cells)]
    for values in candidates:
        other_values, last_value = values.iloc[:-1].astype(float), float(values.iloc[-1])
        is_outlier = len(other_values) >= 5 and abs(last_value) > 2 * other_values.abs().max()
        if is_outlier and np.isclose(other_values.sum(), last_value, rtol=1e-3, atol=0):
            return True
    return False


def find_usable_rows(
    target: pd.Series, weights: pd.Series | None = None
) -> tuple[np.ndarray, list[str]]:
    """Return the mask of rows with a parsed target and a nonzero weight, and notes on the rest."""
    is_dropped = target.isna()
    if is_dropped.all():
        raise InputError(f"The target {target.name!r} has no numbers.", parameter="target")
    notes = _describe_dropped_rows(is_dropped, "without a target")
    if weights is not None:
        has_target = ~is_dropped
        if (is_invalid := has_target & ~weights.between(0, MAX_MAGNITUDE)).any():
            raise make_cell_error(
                weights[is_invalid],
                "is not a valid weight: each row requires a non-negative number.",
                parameter="weight",
            )
        if not (weights[has_target] > 0).any():
            raise InputError(f"All weights in {weights.name!r} are zero.", parameter="weight")
        has_zero_weight = has_target & (weights == 0)
        notes += _describe_dropped_rows(has_zero_weight, "of weight 0")
        is_dropped = is_dropped | has_zero_weight
    return ~is_dropped.to_numpy(), notes


def _describe_dropped_rows(is_dropped: pd.Series, reason: str) -> list[str]:
    """Return a note that lists the dropped rows, or no note if there are none."""
    if not is_dropped.any():
        return []
    index = is_dropped.index[is_dropped]
    return [f"Dropped {format_count(len(index), 'row')} {reason}: {format_locations(index)}."]


def check_target_varies(target: pd.Series) -> None:
    """Raise `InputError` if `target` is constant."""
    if np.ptp(target) < 1 / MAX_MAGNITUDE:
        raise InputError(
            f"The target {target.name!r} is constant ({target.iloc[0]:g} in all "
            f"{format_count(len(target), 'row')}), so there is nothing to predict.",
            parameter="target",
        )
