"""Parse column values. Training rows determine each `Column`, and new rows are parsed by it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
import pandas as pd

from bench.config.source import DateOrder, Decimal, FileFormat
from bench.errors import InputError, call_all, format_option
from bench.io.cells import format_locations, make_cell_error, match_arrow_pattern, to_arrow_strings
from bench.io.columns.categories import parse_categories
from bench.io.columns.dates import (
    choose_new_date_order,
    detect_date_order,
    get_default_date_order,
    is_iso_date_column,
    parse_dates,
    to_naive_utc,
)
from bench.io.columns.labels import LabeledNumbers, reject_percent_fractions
from bench.io.columns.numbers import NumberCells
from bench.io.columns.numeric_dates import parse_numeric_dates
from bench.io.columns.roles import drop_missing_tokens
from bench.io.columns.spec import DURATION_FORMATS, Column
from bench.io.columns.times import TimeCells, to_times_of_day
from bench.io.columns.units import match_unit
from bench.io.files.reading import to_stripped_text
from bench.io.limits import MAX_MAGNITUDE
from bench.utils.formatting import format_count, format_list

_SECONDS_UNIT_FIELDS = {"unit": "seconds", "unit_family": "time", "base_unit": "seconds"}


@dataclass
class ParsedColumn:
    """A column's values, with the `Column` and the notes that parsing produced."""

    column: Column
    values: pd.Series
    notes: list[str] = field(default_factory=list)
    is_pandas_readable: bool = True
    """False for numbers with separators or units, and for dates that are not in ISO format."""
    labels: pd.Series | None = None
    """The text that `values` do not represent, for a companion column."""
    unparsed_rows: pd.Index | None = None
    """The rows whose cells are missing only because they could not be parsed."""


def mask_sentinel_cells(cells: pd.Series, sentinels: Collection[str]) -> pd.Series:
    """Mask the cells that equal a sentinel. Other spellings of a number are masked once parsed."""
    if not sentinels or cells.dtype.kind in "mM":
        return cells
    if cells.dtype.kind in "iuf":
        return cells.mask(cells.isin(parse_numeric_sentinels(sentinels)))
    return cells.mask(to_stripped_text(cells).isin(sentinels), "" if cells.dtype == "str" else None)


def parse_numeric_sentinels(sentinels: Collection[str]) -> np.ndarray:
    """Return the numeric `sentinels` as numbers, and omit the others."""
    numbers = pd.to_numeric(np.array(list(sentinels), object), errors="coerce")
    return numbers[~np.isnan(numbers)]


class TableParser:
    """Parses a table's columns together, since they can share a decimal mark and a date order."""

    def __init__(
        self,
        cells: Mapping[str, pd.Series] | pd.DataFrame,
        columns: Collection[Column],
        file_format: FileFormat,
        separator: str,
        *,
        target: str | None = None,
        training_categories: Mapping[str, tuple[str, ...]] | None = None,
    ) -> None:
        """Pass `training_categories` for new rows, and omit it for training rows."""
        self._file_format, self._separator, self._target = file_format, separator, target
        self._is_new, self._training_categories = (
            training_categories is not None,
            training_categories or {},
        )
        self._columns = {column.name: column for column in columns if not column.source}
        self._companions = {column.source: column.name for column in columns if column.source}
        self._cells = {name: cells[name] for name in self._columns}
        self._number_cells: dict[str, NumberCells] = {}
        self._date_cells: dict[str, pd.Series] = {}
        for name, column in self._columns.items():
            kind = self._cells[name].dtype.kind
            if column.role == "numeric" and kind not in "iufm":
                self._number_cells[name] = NumberCells(self._get_non_missing_text(column))
            elif column.role == "date" and kind not in "iufM":
                self._date_cells[name] = self._get_non_missing_text(column)

    def parse(self) -> dict[str, ParsedColumn]:
        """Return the parsed columns by name, or raise one `InputError` for all invalid ones."""
        calls = (partial(self._parse_column, column) for column in self._columns.values())
        return dict(zip(self._columns, call_all(calls), strict=True))

    def _get_non_missing_text(self, column: Column) -> pd.Series:
        cells = mask_sentinel_cells(self._cells[column.name], column.sentinels)
        return drop_missing_tokens(cells if cells.dtype == "str" else to_stripped_text(cells))

    def _parse_column(self, column: Column) -> ParsedColumn:
        cells = self._cells[column.name]
        if column.role == "numeric":
            return self._parse_numbers(column, cells)
        cells = mask_sentinel_cells(cells, column.sentinels)
        if column.role in ("categorical", "text"):
            values, merged_count = parse_categories(
                cells,
                self._training_categories.get(column.name, ()),
                merge_unseen=column.role != "text",
            )
            spellings = format_count(merged_count, "alternative spelling")
            note = f"In {column.name!r}, merged {spellings} into the matching category."
            return ParsedColumn(column, values, [note] if merged_count else [])
        if column.role == "date":
            return self._parse_dates(column, cells)
        if cells.dtype.kind == "M":
            cells = cells - cells.dt.normalize()
        if cells.dtype.kind == "m":
            return ParsedColumn(
                column, to_times_of_day(cells.dt.total_seconds()).rename(column.name)
            )
        times = to_times_of_day(TimeCells(self._get_non_missing_text(column)).to_seconds())
        return _build_parsed_column(column, cells, times, "time of day")

    def _parse_numbers(self, column: Column, cells: pd.Series) -> ParsedColumn:
        if column.name in self._number_cells:
            parsed = self._parse_text_numbers(column, cells)
        elif cells.dtype.kind == "m":
            parsed = self._parse_timedeltas(column, cells)
        elif self._is_new:
            parsed = ParsedColumn(
                column, cells if cells.dtype == np.float64 else cells.astype(float)
            )
            if column.unit == "%":
                reject_percent_fractions(cells, parsed.values.to_numpy())
        else:
            parsed = ParsedColumn(column.model_copy(update={"unit": ""}), cells.astype(np.float64))
        values = parsed.values.to_numpy()
        if column.sentinels:
            values = np.where(
                np.isin(values, parse_numeric_sentinels(column.sentinels)), np.nan, values
            )
        if (exceeds_limit := np.abs(values) > MAX_MAGNITUDE).any():
            raise make_cell_error(
                cells[exceeds_limit],
                f"exceeds the magnitude limit of {MAX_MAGNITUDE:g}. Correct or clear the cell.",
            )
        if column.value_format == "tick":
            values = np.nan_to_num(values)
        if column.sentinels or column.value_format == "tick":
            parsed.values = pd.Series(values, cells.index, name=column.name)
        return parsed

    def _parse_timedeltas(self, column: Column, cells: pd.Series) -> ParsedColumn:
        seconds = cells.dt.total_seconds()
        if not self._is_new:
            return ParsedColumn(
                column.model_copy(update=_SECONDS_UNIT_FIELDS | {"value_format": "duration_hh_mm"}),
                seconds,
            )
        if unit := match_unit(column.unit or "", "time" if column.unit != "m" else ""):
            return ParsedColumn(column, seconds / unit[1])
        if column.unit is not None and seconds.notna().any():
            raise make_cell_error(cells.dropna(), "is a duration, but the training column was not.")
        return ParsedColumn(column, seconds)

    def _parse_text_numbers(self, column: Column, cells: pd.Series) -> ParsedColumn:
        numbers = self._number_cells[column.name]
        if self._is_new:
            prefers_comma = self._choose_new_decimal(column, numbers)
        else:
            update: dict[str, object] = {"decimal": self._choose_training_decimal(numbers)}
            update |= _SECONDS_UNIT_FIELDS if column.value_format in DURATION_FORMATS else {}
            column = numbers.infer_unit_and_format(column.model_copy(update=update))
            prefers_comma = column.decimal == "comma"
        labeled = LabeledNumbers(numbers.text, numbers.convert(column, prefers_comma), column)
        labels = None
        if column.name == self._target:
            labeled.check_target(is_new=self._is_new)
        elif self._is_new:
            companion = self._companions.get(column.name, "")
            labeled.check_new_feature(self._training_categories.get(companion, ()))
            labels = labeled.get_labels(cells.index) if companion else None
        elif labeled.needs_companion():
            labels = labeled.get_labels(cells.index)
        if column.value_format in DURATION_FORMATS:
            type_name = "duration"
        else:
            type_name = f"number in {column.unit!r}" if column.unit else "number"
        parsed = _build_parsed_column(column, cells, labeled.get_values(), type_name)
        parsed.notes += labeled.make_notes(has_companion=labels is not None, is_new=self._is_new)
        parsed.is_pandas_readable, parsed.labels = numbers.is_float_literal, labels
        if not numbers.is_float_literal or np.any(prefers_comma):
            has_thousands_separator = numbers.is_ambiguous & (numbers.has_comma != prefers_comma)
            if has_thousands_separator.any() and not numbers.detected_decimal:
                row = numbers.text.index[has_thousands_separator.argmax()]
                parsed.notes.append(
                    f"In {column.name!r}, parsed {cells[row]} as {parsed.values[row]:g}. "
                    f"Override this with {format_option('decimal')}."
                )
        return parsed

    def _choose_training_decimal(self, numbers: NumberCells) -> Decimal | None:
        if not numbers.detected_decimal and not numbers.is_ambiguous.any():
            return None
        if decimal := self._file_format.decimal or numbers.detected_decimal:
            return decimal
        if len(self._file_decimals) == 1:
            return next(iter(self._file_decimals))
        if not self._file_decimals and (decimal := numbers.infer_decimal(self._separator)):
            return decimal
        raise _make_decimal_error(numbers.text[numbers.is_ambiguous])

    def _choose_new_decimal(self, column: Column, numbers: NumberCells) -> bool | np.ndarray:
        """Return whether each ambiguous cell has a decimal comma.

        The training column takes precedence. If other rows contradict it, either choice would be a
        silent error for some caller, so the file is rejected.
        """
        if self._file_format.decimal or not numbers.is_ambiguous.any():
            return self._file_format.decimal == "comma"
        detected = numbers.detected_decimal
        if not detected and len(self._file_decimals) == 1:
            detected = next(iter(self._file_decimals))
        prefers_comma: bool | np.ndarray = column.decimal == "comma"
        if column.rules_out_thousands:
            prefers_comma = numbers.has_comma
        elif not column.decimal and self._separator == ";":  # Both marks are common in such files.
            if not detected:
                raise _make_decimal_error(numbers.text[numbers.is_ambiguous])
            return detected == "comma"
        is_conflicting = numbers.is_ambiguous & (prefers_comma != (detected == "comma"))
        if detected and is_conflicting.any():
            raise _make_decimal_error(
                numbers.text[is_conflicting],
                f"other cells have a decimal {detected}, unlike the training column",
            )
        return prefers_comma

    @cached_property
    def _file_decimals(self) -> set[Decimal]:
        """The decimal marks detected in any column; in new rows, only those unlike training."""
        return {
            numbers.detected_decimal
            for name, numbers in self._number_cells.items()
            if numbers.detected_decimal
            and (numbers.detected_decimal != self._columns[name].decimal or self._separator == ";")
        }

    @cached_property
    def _file_date_orders(self) -> dict[str, DateOrder]:
        return {
            name: order
            for name, text in self._date_cells.items()
            if (order := detect_date_order(text))
        }

    def _parse_dates(self, column: Column, cells: pd.Series) -> ParsedColumn:
        if cells.dtype.kind == "M":
            return ParsedColumn(column, to_naive_utc(cells))
        text, notes = self._date_cells.get(column.name), []
        if text is None:
            numbers = cells.dropna().astype(np.float64)
            dates = pd.Series(np.datetime64("NaT", "us"), numbers.index)
        else:
            is_number = match_arrow_pattern(to_arrow_strings(text), r"\d{5,}(?:[.,]\d*)?")
            numbers = text[is_number].str.replace(",", ".").astype(np.float64)
            index, text = text.index, text[~is_number] if len(numbers) else text
            order = self._choose_date_order(column, text)
            column = column.model_copy(update={"date_order": order})
            dates = parse_dates(text, order).reindex(index)
            notes = [f"Parsed the dates in {column.name!r} as {order}."] if order else []
        if len(numbers) and column.affix_policy != "missing":
            dates[numbers.index] = parse_numeric_dates(numbers.to_numpy(), column.value_format)
        if column.value_format and not self._is_new:
            notes += [
                f"Parsed {column.name!r} as dates: {cells[row]} is {date}. "
                f"Override this with {format_option('numeric')}."
                for row, date in dates.dropna().iloc[:1].items()
            ]
        parsed = _build_parsed_column(column, cells, dates, "date")
        parsed.notes += notes
        parsed.is_pandas_readable = not len(numbers) and (text is None or is_iso_date_column(text))
        return parsed

    def _choose_date_order(self, column: Column, text: pd.Series) -> DateOrder | None:
        if self._file_format.date_order or not len(text):
            return self._file_format.date_order
        if self._is_new and is_iso_date_column(text):
            return None
        orders = {
            order
            for name, order in self._file_date_orders.items()
            if order != self._columns[name].date_order or not column.date_order
        }
        detected = self._file_date_orders.get(column.name)
        detected = detected or (orders.pop() if len(orders) == 1 else None)
        if self._is_new:
            return choose_new_date_order(text, column.date_order, detected)
        return detected or get_default_date_order(text)


def _make_decimal_error(
    cells: pd.Series, reason: str = "it may have a decimal mark or a thousands separator"
) -> InputError:
    options = f"{format_option('decimal', 'point')} or {format_option('decimal', 'comma')}"
    return make_cell_error(
        cells, f"is ambiguous: {reason}. Specify {options}.", parameter="decimal"
    )


def _build_parsed_column(
    column: Column, cells: pd.Series, values: pd.Series, type_name: str
) -> ParsedColumn:
    """Extend `values` to the missing `cells`, and note the cells that could not be parsed."""
    notes, unparsed_rows = [], None
    if values.hasnans:
        unparsed_rows = values.index[values.isna()]
        unparsed = to_stripped_text(cells[unparsed_rows])
        examples = format_list([repr(text[:30]) for text in unparsed.unique()[:3]])
        notes.append(
            f"In {column.name!r}, treated {format_count(len(unparsed), 'cell')} with no valid "
            f"{type_name} as missing, such as {examples}: {format_locations(unparsed.index)}."
        )
    values = values.reindex(cells.index).rename(column.name)
    return ParsedColumn(column, values, notes, unparsed_rows=unparsed_rows)
