"""Interpret the text before and after a number: convert what is certain, and label the rest."""

import math
import re
from collections import Counter
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from bench.io.cells import CURRENCY_PATTERN, split_words
from bench.io.columns.spec import NUMBER_PLACEHOLDER, Column
from bench.io.columns.units import MAGNITUDES, UNIT_FAMILIES, is_known_unit, match_unit

AffixCounts = Mapping[tuple[str, str], int]
"""The number of cells with each prefix and suffix."""

_CURRENCY = re.compile(rf"(?<![A-Za-z]){CURRENCY_PATTERN}(?![A-Za-z])|(?<=[A-Za-z])[$€£]")
_CURRENCY_SYMBOLS = {"USD": "$", "US$": "$", "EUR": "€", "GBP": "£", "JPY": "¥"}
_CURRENCY_SYMBOLS |= {"INR": "₹", "Rs": "₹"}
_BOUND_PREFIX = (
    r"[<>≤≥]=?|(?:less|fewer|more|greater) than|up ?to|under|over|above|below|at (?:least|most)"
    r"|(?:starting )?from|starting at|m(?:in|ax)\.?"
)
_BOUND_SUFFIX = (
    r"\+|\b(?:plus|onwards|(?:or|and) (?:more|less|fewer|over|under|above|below|up|older))"
)
_ESTIMATE = r"[~≈]|about|approx(?:\.|imately)?|around|circa|ca\.?|c\.|est\.?|nearly|roughly|almost"
_QUALIFIER_PREFIX = re.compile(rf"(?i)(?:(?P<bound>{_BOUND_PREFIX})|{_ESTIMATE})(?![a-z])")
_QUALIFIER_SUFFIX = re.compile(
    rf"(?i)(?P<bound>^\+(?! ?\d)|(?:{_BOUND_SUFFIX})$)"
    rf"|(?:[*†‡?]+|(?:\[\w+\])+|\((?:[epr]|[^()]*\b(?:{_ESTIMATE}))\))$"
)
_SECOND_NUMBER = re.compile(r"(±|\+/-) ?[\d.,]+%?|\([^()]*\d[^()]*\)$")
"""An error margin or an annotation, as in "4.5 ± 0.3" and "70 kg (154 lb)"."""
_STATUS_FLAG = re.compile(r"[bcdefnprsuz]|[bde][ep]|[EPR]")
"""A flag as used by statistical offices, such as p for provisional or e for estimated."""
_RANGE = re.compile(r"(?P<unit>\D*?) ?(?:-|~|to) ?(?P<upper>\d+(?:[.,]\d+)*) ?(?P<suffix>\D*[23]?)")
_SMALLER_PART = re.compile(r",? ?(?:and )?(?P<count>\d+(?:\.\d+)?) ?(?P<suffix>.*)")
_LEADING_WORD = re.compile(r"[^\W\d]+")
_KELVIN_WORDS = {"temp", "temperature", "kelvin", "teff", "cct", "boiling", "melting"}


class Affix(NamedTuple):
    """What a prefix and a suffix mean in one column. The value is `factor * number + offset`."""

    factor: float = 1.0
    offset: float = 0.0
    upper_limit: float = math.nan
    """The converted end of a range, whose value is its midpoint."""
    currency: str = ""
    prefix: str = ""
    suffix: str = ""
    """`currency`, `prefix` and `suffix` hold the unit, and are empty if it is the column's unit."""
    qualifier: str = NUMBER_PLACEHOLDER
    """The bound, range, estimate or footnote around the number, such as ">#"."""
    is_bound: bool = False
    has_unit: bool = False

    @property
    def unit(self) -> str:
        return self.currency + self.prefix + self.suffix

    @property
    def label(self) -> str:
        """The category of the companion column: the unconverted text, with # for the number."""
        number = f"{self.currency}{self.prefix}{NUMBER_PLACEHOLDER} {self.suffix}".strip()
        return self.qualifier.replace(NUMBER_PLACEHOLDER, number, 1)


@lru_cache(maxsize=4096)
def parse_affix(prefix: str, suffix: str, column: Column) -> Affix:
    """Return what `prefix` and `suffix` mean in `column`, independently of the other cells."""
    is_lenient = column.affix_policy != "missing"
    currency, prefix = _extract_currency(prefix)
    qualifier, is_bound = NUMBER_PLACEHOLDER, False
    if is_lenient:
        suffix = re.sub(r"^[.,/]-+", "", suffix)  # "12,-" is an amount without cents.
        suffix_currency, suffix = _extract_currency(suffix)
        currency = currency or suffix_currency
        qualifier, is_bound, prefix, suffix = _extract_qualifier(prefix, suffix)
    sign, prefix, suffix = _extract_sign(prefix, re.sub(r"^[.,](?!\d)", "", suffix).strip(), column)
    upper_limit = math.nan
    if is_lenient and (parts := _RANGE.fullmatch(suffix)):
        upper_factor = _convert_suffix(parts["suffix"], column)[0]
        upper_limit = _parse_upper_limit(parts["upper"], column) * upper_factor
        suffix, is_bound = parts["unit"] or parts["suffix"], True
        qualifier = qualifier.replace(
            NUMBER_PLACEHOLDER, f"{NUMBER_PLACEHOLDER}-{NUMBER_PLACEHOLDER}", 1
        )
    factor, offset, suffix = _convert_suffix(suffix, column)
    if not is_lenient and _CURRENCY.fullmatch(suffix):
        currency, suffix = suffix, ""
    has_unit = bool(currency or prefix or suffix)
    column_currency, column_unit = _split_unit(column.unit or "")
    if column.unit == "" or _normalize_currency(currency) == _normalize_currency(column_currency):
        currency = ""
    if _normalize_unit(prefix + suffix) == _normalize_unit(column_unit):
        prefix = suffix = ""
    converted = (sign * factor, sign * offset, upper_limit)
    return Affix(*converted, currency, prefix, suffix, qualifier, is_bound, has_unit)


def is_in_column_unit(affix: Affix, column: Column) -> bool:
    """Return whether the number is certainly in the unit of `column`, ignoring status flags."""
    if not affix.unit or column.unit is None:
        return True
    currency, unit = _split_unit(column.unit)
    is_minor_currency_unit = bool(currency) and affix.unit in ("p", "c")
    return (
        bool(_STATUS_FLAG.fullmatch(affix.unit))
        and unit in ("", "e", "p")
        and not is_minor_currency_unit
    )


def is_other_unit(affix: Affix, column: Column) -> bool:
    """Return whether `affix` is a unit that `column` cannot convert, rather than an annotation."""
    if affix.prefix or is_in_column_unit(affix, column):
        return False
    is_word = bool(column.unit and _LEADING_WORD.match(affix.suffix))
    return bool(affix.currency) or is_word or is_known_unit(affix.suffix)


def infer_unit(counts: AffixCounts, column: Column) -> Column:
    """Return `column` with the magnitudes, the unit family and the unit that its cells have."""
    unconverted = column.model_copy(update={"unit": None, "magnitudes": (), "unit_family": ""})
    suffixes, has_currency = Counter[str](), False
    for (prefix, suffix), count in counts.items():
        affix = parse_affix(prefix, suffix, unconverted)
        suffixes[affix.suffix] += count
        has_currency |= bool(affix.currency)
    has_codes = _has_letter_codes(suffixes)
    magnitudes = _infer_magnitudes(counts, suffixes, has_currency, column.name)
    column = unconverted.model_copy(update={"magnitudes": () if has_codes else magnitudes})
    units = Counter[str]()
    for suffix, count in suffixes.items():
        if len(_get_leading_word(suffix)) > 1 or not has_codes:
            units[_convert_suffix(suffix, column)[2]] += count
    column = column.model_copy(update=_infer_family(units, suffixes.total()))
    currencies, units = Counter[str](), Counter[str]()
    for (prefix, suffix), count in counts.items():
        affix = parse_affix(prefix, suffix, column)
        currencies[affix.currency] += count
        units[affix.prefix + affix.suffix] += count
    bare_count, cell_count = units.pop("", 0), suffixes.total()
    is_dominant = column.unit_family or units[_get_mode(units)] >= (cell_count - bare_count) / 2
    if bare_count >= cell_count / 2 or not is_dominant:
        units.clear()
    if currencies.pop("", 0) > cell_count / 2 and units:  # Such as one price among masses.
        currencies.clear()
    return column.model_copy(update={"unit": _get_mode(currencies) + _get_mode(units)})


def _has_letter_codes(suffixes: Counter[str]) -> bool:
    """Return whether the suffixes are codes: beside 12A and 14F, so are those of 12K and 12M."""
    words = Counter[str]()
    for suffix, count in suffixes.items():
        words[_get_leading_word(suffix)] += count
    del words[""]
    codes = [
        word
        for word in words
        if word.lower() not in MAGNITUDES
        and (len(word) == 1 or (len(word) <= 3 and word.isupper()))
        and not (is_known_unit(word) and (word not in ("A", "J", "N") or f"m{word}" in words))
    ]
    return sum(words[code] for code in codes) > 0.1 * words.total()


def _infer_magnitudes(
    counts: AffixCounts, suffixes: Counter[str], has_currency: bool, name: str
) -> tuple[str, ...]:
    """Return the single letters that are magnitudes here, and not metres, kelvins or bytes."""
    words = {_get_leading_word(suffix) for suffix in suffixes} - {""}
    spelled_out = {
        word.lower()
        for _, suffix in counts
        if len(word := _get_leading_word(suffix.strip())) > 1 and word.lower() in MAGNITUDES
    }
    letters = {word for word in words if word.lower() in MAGNITUDES}
    if has_currency or spelled_out:
        return tuple("kKmMbBTL")
    if any(match_unit(word, "calendar") for word in words - letters) and not letters & {"k", "K"}:
        return ()
    if letters in ({"K"}, {"M"}) and "" not in suffixes:
        is_spaced = all(suffix.startswith(" ") for _, suffix in counts)
        if is_spaced or _KELVIN_WORDS.intersection(split_words(name)):
            return ()
    if letters == {"B"}:
        return ()
    is_certain = letters & {"k", "K", "M"} or letters == {"m", "b"}
    return tuple("kKmMbBT" if is_certain else "kKM")


def _infer_family(units: Counter[str], cell_count: int) -> dict[str, str]:
    """Return the family that most cells' units belong to, and its most frequent unit."""
    spellings = {family: Counter[str]() for family in UNIT_FAMILIES}
    for unit, count in units.items():
        for family in UNIT_FAMILIES if unit else ():
            if match := match_unit(unit, family):
                spellings[family][match[0]] += count
    family = max(spellings, key=lambda family: spellings[family].total())
    if set(units) <= {"M", "K", "B"}:
        family = "magnitude"
    if spellings[family].total() <= cell_count / 2:
        return {}
    if family == "time" and not any(
        re.search(r"(?i)(?<![a-z])(?:[hs]|m[is])", unit) for unit in units
    ):
        family = "calendar"  # Without hours or seconds beside it, "6m" is six months.
    return {"unit_family": family, "base_unit": _get_mode(spellings[family])}


def _convert_suffix(suffix: str, column: Column) -> tuple[float, float, str]:
    """Return the factor, the offset, and `suffix` with its unit replaced by the base unit."""
    factor, offset, word = 1.0, 0.0, _get_leading_word(suffix)
    is_spelled_out = column.affix_policy != "missing" and not re.fullmatch("[A-Za-z]", word)
    is_magnitude = word in column.magnitudes or (is_spelled_out and word.lower() in MAGNITUDES)
    if is_magnitude and not suffix[len(word) :][:1].isdigit():
        factor, suffix = MAGNITUDES[word.lower()], suffix[len(word) :].lstrip(". ")
    unit = match_unit(suffix, column.unit_family)
    if not unit or not (base := match_unit(column.base_unit, column.unit_family)):
        return factor, offset, suffix
    suffix = suffix[len(unit[0]) :]
    while part := _SMALLER_PART.fullmatch(suffix):  # As in 5 ft 11 in, 5'11 or 2 years 3 months.
        text = part["suffix"] or ('"' if unit[0] == "'" else "")
        if not (smaller := match_unit(text, column.unit_family)):
            break
        offset += float(part["count"]) * smaller[1] / base[1]
        suffix = text[len(smaller[0]) :]
    return factor * unit[1] / base[1], offset, column.base_unit + suffix


def _extract_currency(text: str) -> tuple[str, str]:
    match = _CURRENCY.search(text)
    return (match[0], text.replace(match[0], "").strip()) if match else ("", text.strip())


def _extract_qualifier(prefix: str, suffix: str) -> tuple[str, bool, str, str]:
    """Return the qualifier, whether it is a bound, and the rest of `prefix` and `suffix`."""
    qualifier, is_bound = NUMBER_PLACEHOLDER, False
    if match := _QUALIFIER_PREFIX.match(prefix):
        qualifier = match[0].lower() + " " * match[0][0].isalpha() + qualifier
        prefix, is_bound = prefix[match.end() :].strip(), bool(match["bound"])
    if match := _SECOND_NUMBER.search(suffix):
        qualifier += " ±" if match[1] else " (...)"
        suffix = suffix.replace(match[0], "", 1).strip()
    if match := _QUALIFIER_SUFFIX.search(suffix):
        qualifier += " " * match[0][0].isalpha() + match[0].lower()
        suffix, is_bound = suffix.replace(match[0], "", 1), is_bound or bool(match["bound"])
    return qualifier, is_bound, prefix, suffix


def _extract_sign(prefix: str, suffix: str, column: Column) -> tuple[int, str, str]:
    is_negative = False
    if prefix.startswith("(") and suffix.endswith(")"):
        prefix, suffix, is_negative = (
            prefix[1:].strip(),
            suffix[:-1],
            column.value_format != "years",
        )
    if prefix in ("-", "+") or prefix.endswith(" -"):
        prefix, is_negative = prefix[:-1], is_negative or prefix.endswith("-")
    elif suffix == "-":
        suffix, is_negative = "", True
    return -1 if is_negative else 1, prefix.strip(), suffix.strip()


def _parse_upper_limit(digits: str, column: Column) -> float:
    thousands_separator = r"\." if column.decimal == "comma" else ","
    digits = re.sub(rf"{thousands_separator}(?=\d{{3}}|\d\d,)", "", digits).replace(",", ".")
    return float(digits) if digits.count(".") <= 1 else -math.inf


def _split_unit(unit: str) -> tuple[str, str]:
    match = re.match(rf"{CURRENCY_PATTERN}(?<![A-Za-z])|{CURRENCY_PATTERN}(?![A-Za-z])", unit)
    return (match[0], unit[match.end() :]) if match else ("", unit)


def _normalize_currency(currency: str) -> str:
    return _CURRENCY_SYMBOLS.get(currency.rstrip("."), currency.rstrip("."))


def _normalize_unit(unit: str) -> str:
    """Return a key that is equal for "year" and "Years", but differs for "m", "M" and "ms"."""
    return re.sub(r"(?<=..)s$| ", "", unit.lower()) if len(unit) > 1 else unit


def _get_leading_word(text: str) -> str:
    return match[0] if (match := _LEADING_WORD.match(text)) else ""


def _get_mode(counts: Counter[str]) -> str:
    """Return the most frequent key. Ties are broken alphabetically, not by the row order."""
    return min(counts, key=lambda key: (-counts[key], key), default="")
