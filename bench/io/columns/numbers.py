"""Split cells into a prefix, a number and a suffix, and parse the number's digits."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bench.config.source import Decimal
from bench.io.cells import (
    DIGIT_GROUPS_PATTERN,
    match_arrow_pattern,
    match_pattern,
    to_arrow_strings,
)
from bench.io.columns.affixes import Affix, AffixCounts, infer_unit, parse_affix
from bench.io.columns.spec import DURATION_FORMATS, Column
from bench.io.columns.times import TimeCells

_SEPARATORS: dict[Decimal, tuple[str, str]] = {"point": (".", ","), "comma": (",", ".")}
"""The decimal mark and the thousands separator."""
_FLOAT_LITERAL = r"-?\d+(?:\.\d*)?(?:[eE][-+]?\d+)?"
_AFFIXED_NUMBER = (
    r"^(?P<prefix>\D{0,20}[A-Za-z]\.|\D{0,20}?)"
    rf"(?P<digits>(?:{DIGIT_GROUPS_PATTERN}|[.,]?\d+)(?:[.,:]\d+)*(?:\.?[eE][-+]?\d+)?)"
    r"(?P<suffix>.*)$"
)
_INVALID_SUFFIX = r".{41,}|[-/]\w+[-/]\d.*"
"""The rest of a sentence, or of a date or a phone number."""
_SUBSTITUTIONS_BEFORE_NFKC = {
    r"(\d*) ?½": r"\1.5",
    r"(\d*) ?¼": r"\1.25",
    r"(\d*) ?¾": r"\1.75",
    "[−–]": "-",
    "[’′]": "'",
    "[”″]": '"',
    "º": "°",
    r"(\d)([²³¹])": r"\1^\2",
}
_YEAR_RANGE = (1500, 2200)
_SAMPLE_SIZE = 1000


@dataclass(frozen=True)
class Quantities:
    """The cells of a `NumberCells`, converted into one column's unit."""

    values: np.ndarray
    """NaN where a cell holds no number."""
    affixes: list[Affix]
    affix_codes: np.ndarray

    def get_mask(self, is_selected: list[bool]) -> np.ndarray:
        """Return the mask of the numbers whose entry of `affixes` is selected."""
        if not any(is_selected):
            return np.zeros(len(self.values), bool)
        return np.array(is_selected, bool)[self.affix_codes] & ~np.isnan(self.values)


class NumberCells:
    """A text column without its missing values, split into prefix, digits and suffix."""

    def __init__(self, text: pd.Series) -> None:
        self.text, self.is_float_literal = text, is_float_literal_column(text)
        self._digits, self._affixes = to_arrow_strings(text), [("", "")]
        self._affix_codes = np.zeros(len(text), np.int32)
        if self.is_float_literal:
            return
        encoded = self._digits.dictionary_encode()
        parts = pc.extract_regex(_normalize_characters(encoded.dictionary), _AFFIXED_NUMBER)
        prefix, digits, suffix = (pc.struct_field(parts, [i]).fill_null("") for i in range(3))
        is_number = pc.invert(pa.array(match_arrow_pattern(suffix, _INVALID_SUFFIX)))
        prefix, digits, suffix = (
            pc.if_else(is_number, part, "") for part in (prefix, digits, suffix)
        )
        self._digits = pc.replace_substring_regex(digits, "[ '_]", "").take(encoded.indices)
        # No prefix holds a digit, so one can separate it from the suffix.
        separator = pa.scalar("0", pa.large_string())
        affixes = pc.binary_join_element_wise(prefix, suffix, separator).dictionary_encode()
        self._affixes = [pair.partition("0")[::2] for pair in affixes.dictionary.to_pylist()]
        self._affix_codes = affixes.indices.take(encoded.indices).to_numpy()

    @cached_property
    def affix_counts(self) -> AffixCounts:
        codes = self._affix_codes[match_arrow_pattern(self._digits, ".+")]
        counts = np.bincount(codes, minlength=len(self._affixes)).tolist()
        return {affix: count for affix, count in zip(self._affixes, counts, strict=True) if count}

    @cached_property
    def detected_decimal(self) -> Decimal | None:
        """The decimal mark under which more cells are valid numbers, or None for a tie."""
        if self.is_float_literal:  # The first cells usually suffice.
            pattern = _build_number_pattern("comma")
            is_undetermined = (
                match_arrow_pattern(self._digits[:_SAMPLE_SIZE], pattern).all()
                and match_arrow_pattern(
                    self._digits.filter(self._find_character(".")), pattern
                ).all()
            )
            return None if is_undetermined else "point"
        point_count, comma_count = (
            int(is_valid.sum()) for is_valid in self._validity_by_decimal.values()
        )
        if point_count == comma_count:
            return None
        return "point" if point_count > comma_count else "comma"

    @cached_property
    def is_ambiguous(self) -> np.ndarray:
        """The mask of the cells such as 1.234 and 1,234, whose value depends on the mark."""
        has_mark = self._find_character(".") | self.has_comma
        if not has_mark.any():
            return has_mark
        return has_mark & self._validity_by_decimal["point"] & self._validity_by_decimal["comma"]

    @cached_property
    def has_comma(self) -> np.ndarray:
        return (
            np.zeros(len(self.text), bool) if self.is_float_literal else self._find_character(",")
        )

    def infer_decimal(self, separator: str) -> Decimal | None:
        """Return the likely decimal mark of a training column if its file has none detected."""
        ambiguous_digits, has_commas = self._digits.filter(self.is_ambiguous), self.has_comma.any()
        # Decimals are written to a fixed length or without trailing zeros; this is neither.
        if (
            len(ambiguous_digits) < len(self._digits)
            and match_arrow_pattern(ambiguous_digits, ".*0").any()
        ):
            return "point" if has_commas else None if separator in (",", "") else "comma"
        if has_commas:
            has_currency = any(re.search("[$£¥]", "".join(affix)) for affix in self._affixes)
            return "point" if separator == "," or has_currency else None
        return None if separator == ";" else "point"

    def infer_unit_and_format(self, column: Column) -> Column:
        """Return `column` with the value format and the unit of these training cells."""
        if column.value_format in DURATION_FORMATS:
            return column
        if not self.is_float_literal:
            column = infer_unit(self.affix_counts, column)
        column = column.model_copy(update={"unit": column.unit or ""})
        if column.unit or not match_arrow_pattern(self._digits[:20], r"\d{4}|").all():
            return column
        digits = self._digits.unique()
        is_year = match_arrow_pattern(digits, r"\d{4}|").all() and is_year_column(
            pd.Series(digits.filter(match_arrow_pattern(digits, ".+")).cast(pa.float64()))
        )
        return column.model_copy(update={"value_format": "years"}) if is_year else column

    def convert(self, column: Column, prefers_comma: bool | np.ndarray) -> Quantities:
        """Return the values in the unit of `column`. `prefers_comma` resolves ambiguous cells."""
        values = self._parse_digits(prefers_comma)
        if self.is_float_literal:
            return Quantities(values, [Affix()], self._affix_codes)
        affixes = [parse_affix(prefix, suffix, column) for prefix, suffix in self._affixes]
        codes, seconds = self._affix_codes, np.full(len(values), np.nan)
        if (
            column.value_format in DURATION_FORMATS
        ):  # Clock times and ISO durations have their own grammar.
            seconds = TimeCells(self.text).to_seconds(column.value_format).to_numpy()
        is_unparsed = np.isnan(seconds)
        if (
            column.value_format in DURATION_FORMATS
            and (has_colon := self._find_character(":") & is_unparsed).any()
        ):
            clock_times = pd.Series(self._digits.filter(has_colon), dtype="str")
            values[has_colon] = TimeCells(clock_times).to_seconds(column.value_format)
        factor, offset, upper_limit = np.array([affix[:3] for affix in affixes])[codes].T
        values = values * factor + offset
        midpoints = np.where(upper_limit >= values, (values + upper_limit) / 2, np.nan)
        values = np.where(np.isnan(upper_limit), values, midpoints)
        is_scaled = np.abs(factor) != 1
        values[is_scaled] = _round_significant_digits(values[is_scaled])
        return Quantities(
            np.where(is_unparsed, values, seconds),
            [*affixes, Affix(has_unit=True)],
            np.where(is_unparsed, codes, len(affixes)),
        )

    @cached_property
    def _validity_by_decimal(self) -> dict[Decimal, np.ndarray]:
        return {
            decimal: match_arrow_pattern(self._digits, _build_number_pattern(decimal))
            for decimal in _SEPARATORS
        }

    def _find_character(self, character: str) -> np.ndarray:
        """Return the mask of the cells whose digits contain `character`."""
        return pc.match_substring(self._digits, character).to_numpy(zero_copy_only=False)

    def _parse_digits(self, prefers_comma: bool | np.ndarray) -> np.ndarray:
        """Return floats. A cell that is valid under only one decimal mark is parsed with it."""
        digits = self._digits
        if not self.is_float_literal or np.any(prefers_comma):
            is_valid_with_point, is_valid_with_comma = self._validity_by_decimal.values()
            uses_comma = is_valid_with_comma & (prefers_comma | ~is_valid_with_point)
            with_point = pc.if_else(
                is_valid_with_point, pc.replace_substring(digits, ",", ""), None
            )
            with_comma = pc.replace_substring(pc.replace_substring(digits, ".", ""), ",", ".")
            digits = pc.if_else(uses_comma, with_comma, with_point)
        return digits.cast(pa.float64()).to_numpy(zero_copy_only=False, writable=True)


def is_float_literal_column(text: pd.Series) -> bool:
    """Return whether `float` can parse every cell, which allows a much faster path."""
    return bool(match_pattern(text, _FLOAT_LITERAL).all())


def is_year_column(values: pd.Series) -> bool:
    """Return whether all values are plausible years, except zeros, which often mean "never"."""
    if values.max() > _YEAR_RANGE[1]:
        return False
    values = values[values != 0].dropna()
    return bool(len(values) and values.between(*_YEAR_RANGE).all() and (values % 1 == 0).all())


def rules_out_thousands(values: np.ndarray) -> bool:
    """Return whether `values` are so small and precise that a new 1,234 must mean 1.234."""
    sample = values[:_SAMPLE_SIZE]
    cents = 100 * sample[~np.isnan(sample)]
    has_three_decimals = (np.abs(cents - cents.round()) > 1e-6).sum() > len(cents) / 10
    return bool(has_three_decimals and np.nanmax(np.abs(values)) < 100)


def _build_number_pattern(decimal: Decimal) -> str:
    point, group = map(re.escape, _SEPARATORS[decimal])
    grouped = rf"[1-9]\d{{0,2}}(?:{group}\d{{3}})+"
    if decimal == "point":
        grouped += r"|[1-9]\d?(?:,\d\d)+,\d{3}"  # As in India.
    return rf"-?(?:(?:\d+|{grouped})(?:{point}\d*)?|{point}\d+)(?:[eE][-+]?\d+)?"


def _normalize_characters(text: pa.Array) -> pa.Array:
    """Return `text` with ASCII digits, spaces and signs, and with Booleans as 1 and 0."""
    if not pc.all(pc.string_is_ascii(text)).as_py():
        for pattern, replacement in _SUBSTITUTIONS_BEFORE_NFKC.items():
            text = pc.replace_substring_regex(text, pattern, replacement)
        text = pc.utf8_normalize(text, "NFKC")
    for pattern, replacement in (("(?i)^true$", "1"), ("(?i)^false$", "0")):
        text = pc.replace_substring_regex(text, pattern, replacement)
    return text


def _round_significant_digits(values: np.ndarray) -> np.ndarray:
    """Round to 14 digits, so that 2.2 million is 2,200,000 and 456 m equals 0.456 km."""
    with np.errstate(all="ignore"):
        scale = 10.0 ** (13 - np.floor(np.log10(np.abs(values)))).clip(0, 22)
        return np.round(values * scale) / scale
