"""Infer a column's role from its name and a sample of its cells."""

import re

import numpy as np
import pandas as pd

from bench.io.cells import MISSING_TOKENS, match_pattern, match_tokens, split_words
from bench.io.columns.affixes import Affix
from bench.io.columns.dates import is_date
from bench.io.columns.numbers import NumberCells, is_float_literal_column
from bench.io.columns.numeric_dates import infer_numeric_date_format
from bench.io.columns.spec import Column
from bench.io.columns.times import TimeCells
from bench.io.columns.units import is_known_unit
from bench.io.name_patterns import FEATURE_ID_NAME, YEAR_ID_NAME, match_name_pattern

ID_NAME = re.compile(
    r"(?i:(?:^|[^a-z])(?:id|uuid|guid)$|^id[^a-z]|^(?:user|customer|patient|subject|order)id$)"
    r"|[a-z]I[Dd]$"
)
_PERSON_NAME = re.compile(r"(?i)patient|subject|person|participant|user|customer|^id$")
_POSTAL_NAME = re.compile(
    r"(?:^|(?<!\bby)(?<!\bper)(?<!\bin) )"
    r"(?:(?:zip|postal|fips)(?: ?code)?|(?:post|pin) ?code|plz|postleitzahl|cep)$"
)
_SCALE_PREFIX = re.compile(r"(?i)(?:age[ds]?|day|week|month|year|level|floor|rank)\W?")
"""Unlike "Store 12", "Week 12" is a position on a scale."""
_MAX_AFFIX_COUNT = 1_000
_MIN_MATCH_FRACTION = 0.8
_MAX_LOW_CARDINALITY = 20
_MIN_ROWS_PER_CATEGORY = 5
_SAMPLE_SIZE = 5_000
_DOTTED_DATE = (
    r"(?:0[1-9]|[12]\d|3[01])\.(?:0[1-9]|1[012])\.|(?:0[1-9]|1[012])\.(?:0[1-9]|[12]\d|3[01])\."
)


def drop_missing_tokens(text: pd.Series) -> pd.Series:
    is_missing = match_tokens(text, MISSING_TOKENS).to_numpy()
    return text[~is_missing] if is_missing.any() else text


def infer_column(cells: pd.Series, *, force_numeric: bool = False) -> Column:
    """Return a `Column` with the role that fits most of `cells`.

    With `force_numeric`, only whether the numbers are durations is inferred.
    """
    name = str(cells.name)
    if not force_numeric and (
        isinstance(cells.dtype, pd.CategoricalDtype) or is_categorical_id(cells)
    ):
        return Column(name=name, role="categorical")
    sample = sample_non_missing(cells)
    if cells.dtype.kind in "iuf" or (
        cells.dtype == "str" and len(sample) and is_float_literal_column(sample)
    ):
        return Column(name=name, role="numeric") if force_numeric else _infer_from_numbers(sample)
    if cells.dtype != "str":
        return Column(name=name, role="date" if cells.dtype.kind == "M" else "numeric")
    if not len(sample):
        is_numeric = force_numeric or cells.nunique() <= 1
        return Column(name=name, role="numeric" if is_numeric else "categorical")
    if times := _detect_times(sample):
        if (duration_format := times.infer_duration_format()) or force_numeric:
            return Column(
                name=name, role="numeric", value_format=duration_format or "duration_hh_mm"
            )
        return Column(name=name, role="time")
    if is_date(sample).mean() >= _MIN_MATCH_FRACTION:
        return Column(name=name, role="date")
    is_numeric = force_numeric or (
        not _is_postal_code_column(sample) and _is_quantity_column(sample)
    )
    return Column(name=name, role="numeric" if is_numeric else "categorical")


def sample_non_missing(cells: pd.Series) -> pd.Series:
    """Return an evenly spaced sample of the cells that are not missing."""
    drop_missing = drop_missing_tokens if cells.dtype == "str" else pd.Series.dropna
    sample = drop_missing(cells.iloc[:: len(cells) // _SAMPLE_SIZE + 1])
    if len(sample) < min(len(cells), _SAMPLE_SIZE) / 10:
        return drop_missing(cells).iloc[:_SAMPLE_SIZE]
    return sample


def is_categorical_id(cells: pd.Series) -> bool:
    """Return whether `cells` are IDs of a few recurring entities, such as stores.

    IDs of people are excluded, because they identify groups.
    """
    name, max_category_count = str(cells.name), len(cells) / _MIN_ROWS_PER_CATEGORY
    if match_name_pattern(FEATURE_ID_NAME, name) and not match_name_pattern(YEAR_ID_NAME, name):
        return cells.nunique() <= max_category_count
    if not ID_NAME.search(name) or _PERSON_NAME.search(name):
        return False
    return cells.nunique() <= min(_MAX_LOW_CARDINALITY, max_category_count)


def _detect_times(text: pd.Series) -> TimeCells | None:
    """Return the split cells if most are times of day or durations, and otherwise None."""
    is_number = match_pattern(text, r"\d+(?:\.\d+)?")
    if is_number.any() and match_pattern(text, r"\d+:\d\d\.\d+").mean() > 1 - _MIN_MATCH_FRACTION:
        text = text[~is_number]  # Among times such as 1:02.5, a number is under a minute.
    if not text.str.contains(r"(?i)\d ?[:wdhmsap]|\..*\.").mean() >= _MIN_MATCH_FRACTION:
        return None
    is_impossible_date = text.str.fullmatch(r"\d\d\.\d\d\.\d\d") & ~text.str.match(_DOTTED_DATE)
    if (is_date(text) & ~is_impossible_date).mean() >= _MIN_MATCH_FRACTION:
        return None
    times = TimeCells(text)
    is_time = times.to_seconds().notna().mean() >= _MIN_MATCH_FRACTION and not times.is_quantity
    return times if is_time else None


def _infer_from_numbers(sample: pd.Series) -> Column:
    name = str(sample.name)
    if _is_postal_code_column(sample):
        return Column(name=name, role="categorical")
    date_format = infer_numeric_date_format(
        sample.astype(np.float64).to_numpy(), name, bool(ID_NAME.search(name))
    )
    return Column(name=name, role="date" if date_format else "numeric", value_format=date_format)


def _is_postal_code_column(sample: pd.Series) -> bool:
    """Detect postal codes that repeat. As categories, unique ones would be dropped as free text."""
    name = str(sample.name)
    if _POSTAL_NAME.search(" ".join(split_words(name))):
        is_code = (
            match_pattern(sample.astype("str"), r"\d{3,9}(?:\.0|-\d{3,4})?").mean()
            >= _MIN_MATCH_FRACTION
        )
    elif (
        sample.dtype == "str" and match_pattern(sample, r"\d{5}").all() and not ID_NAME.search(name)
    ):
        # A zero-padded quantity often has several leading zeros.
        is_code = sample.str.startswith("0").any() and sample.str.startswith("00").mean() < 0.02
    else:
        return False
    return bool(is_code) and sample.nunique() <= len(sample) / 2


def _is_quantity_column(text: pd.Series) -> bool:
    """Return whether the cells are numbers with affixes, rather than codes, names or sentences."""
    if not text.str.contains(r"\d").any():
        return False
    numbers = NumberCells(text)
    if len(numbers.affix_counts) > _MAX_AFFIX_COUNT:
        return False
    column = numbers.infer_unit_and_format(Column(name=str(text.name), role="numeric"))
    quantities = numbers.convert(column, numbers.detected_decimal == "comma")
    has_fractions = bool(text.str.contains(r"\d[.,]\d").any())
    # Without a unit, the affixes keep the prefix that makes "P017" or "Store 12" a name.
    unconverted = numbers.convert(column.model_copy(update={"unit": None}), False)
    has_high_cardinality = text.nunique() > _MAX_LOW_CARDINALITY
    is_number = unconverted.get_mask(
        [
            _is_quantity_affix(affix, has_fractions, has_high_cardinality)
            for affix in unconverted.affixes
        ]
    )
    unique_number_count, unique_word_count = text[is_number].nunique(), text[~is_number].nunique()
    if len(np.unique(quantities.values[is_number])) < (1 if text.nunique() == 1 else 2):
        return False
    is_mostly_numeric = unique_number_count > _MAX_LOW_CARDINALITY and (
        unique_word_count <= 5 or is_number.mean() > 0.5
    )
    if is_number.mean() < _MIN_MATCH_FRACTION and not is_mostly_numeric:
        return False
    has_affix = [bool(affix.prefix + affix.suffix) for affix in unconverted.affixes]
    if unconverted.get_mask(has_affix)[is_number].mean() <= 0.5:
        return True
    units = pd.Series([affix.unit for affix in quantities.affixes])
    unit_fractions = units.iloc[quantities.affix_codes[is_number]].value_counts(normalize=True)
    if unique_number_count + unique_word_count <= _MAX_LOW_CARDINALITY:
        # Such as 1st and 2nd, or 1Fam and Duplex.
        return len(unit_fractions) == 1 and not unique_word_count
    return unit_fractions.iloc[0] >= 0.5 or unit_fractions.iloc[:10].sum() >= _MIN_MATCH_FRACTION


def _is_quantity_affix(affix: Affix, has_fractions: bool, has_high_cardinality: bool) -> bool:
    is_range = not np.isnan(affix.upper_limit)
    if is_range and not (has_high_cardinality and (affix.has_unit or affix.factor != 1)):
        return False  # 6-2 may be a score, a height or a code, and a few ranges are categories.
    if not affix.prefix:
        return True
    is_word = len(affix.prefix) > 1 and has_high_cardinality
    has_unit = len(affix.suffix) > 1 and is_known_unit(affix.suffix)
    return is_word and (has_fractions or has_unit or bool(_SCALE_PREFIX.fullmatch(affix.prefix)))
