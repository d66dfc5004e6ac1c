"""The magnitudes and units that can be converted with certainty."""

import re
from functools import cache

_SECONDS_PER_DAY = 86_400.0
_SECONDS_PER_YEAR = 365.25 * _SECONDS_PER_DAY
_METRIC_FACTORS = {"n": 1e-9, "μ": 1e-6, "u": 1e-6, "m": 1e-3, "c": 1e-2, "d": 0.1, "h": 1e2}
_METRIC_FACTORS |= {"k": 1e3, "M": 1e6, "G": 1e9, "T": 1e12}


def _expand_spellings(spellings: dict[str, float]) -> dict[str, float]:
    return {word: factor for words, factor in spellings.items() for word in words.split("|")}


def _add_metric_prefixes(symbol: str, prefixes: str) -> dict[str, float]:
    return {symbol: 1.0} | {prefix + symbol: _METRIC_FACTORS[prefix] for prefix in prefixes}


MAGNITUDES = _expand_spellings(
    {
        "k|thousand|tsd|千": 1e3,
        "万|萬": 1e4,
        "l|lac|lacs|lakh|lakhs": 1e5,
        "m|mn|mln|mio|million|millions": 1e6,
        "cr|crore|crores": 1e7,
        "亿|億": 1e8,
        "b|bn|bln|mrd|billion|billions": 1e9,
        "t|tn|trillion": 1e12,
    }
)
"""Factors by lowercase spelling. A single letter counts only if `Column.magnitudes` lists it."""

_TIME_UNITS = _expand_spellings(
    {
        "ns": 1e-9,
        "μs|us": 1e-6,
        "ms|msec|millisecond": 1e-3,
        "s|sec|second": 1,
        "m|min|minute": 60,
        "h|hr|hour": 3600,
        "d|day": _SECONDS_PER_DAY,
        "w|wk|week": 7 * _SECONDS_PER_DAY,
        "mo|mos|mth|month": _SECONDS_PER_YEAR / 12,
        "y|yr|year": _SECONDS_PER_YEAR,
    }
)
UNIT_FAMILIES: dict[str, dict[str, float]] = {
    "speed": _expand_spellings(
        {"km/h|kmh|kph|kmph": 1, "m/s": 3.6, "mph": 1.609344, "knot|kn": 1.852}
    ),
    "area": _expand_spellings(
        {
            "cm2": 1e-4,
            "m2|sq m|sq meter|sq metre|square meter|square metre": 1,
            "km2|sq km": 1e6,
            "ha|hectare": 1e4,
            "ft2|sq ft|sq feet|square feet": 0.09290304,
            "yd2|sq yd|sq yrd|sq yard|square yard": 0.83612736,
            "acre": 4046.8564224,
        }
    ),
    "length": _add_metric_prefixes("m", "nμumck")
    | _expand_spellings({"meter|metre": 1, "kilometer|kilometre": 1e3, "mi|mile": 1609.344})
    | _expand_spellings(
        {"in|inch|inches|\"|''": 0.0254, "ft|foot|feet|'": 0.3048, "yd|yard": 0.9144}
    ),
    "mass": _add_metric_prefixes("g", "nμumk")
    | _expand_spellings({"mcg": 1e-6, "gm|gram": 1, "kilo|kilogram": 1e3, "t|tonne": 1e6})
    | _expand_spellings({"oz|ounce": 28.349523125, "lb|pound": 453.59237, "stone": 6350.29318}),
    "volume": _add_metric_prefixes("l", "μumcdh")
    | _expand_spellings({"ltr|liter|litre": 1, "cc|cm3": 1e-3}),
    "time": _TIME_UNITS,
    "calendar": _TIME_UNITS | {"m": _SECONDS_PER_YEAR / 12},
    "magnitude": {letter: MAGNITUDES[letter] for letter in "kmb"},
    "bytes": _add_metric_prefixes("B", "kMGT")
    | {"byte": 1, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30},
    "bit_rate": _add_metric_prefixes("bps", "kMG"),
    "frequency": _add_metric_prefixes("Hz", "kMG"),
    "power": _add_metric_prefixes("W", "mkMG") | {"watt": 1},
    "horsepower": {"hp": 1, "bhp": 1},
    "energy": _add_metric_prefixes("Wh", "kMGT") | {"J": 1 / 3600, "kJ": 1 / 3.6, "MJ": 1e3 / 3.6},
    "voltage": _add_metric_prefixes("V", "mk"),
    "current": _add_metric_prefixes("A", "μumk"),
    "charge": _add_metric_prefixes("Ah", "m"),
    "resistance": _add_metric_prefixes("Ω", "mkM"),
    "force": _add_metric_prefixes("N", "kM"),
    "pressure": _add_metric_prefixes("Pa", "hkMG")
    | {"bar": 1e5, "mbar": 1e2, "psi": 6894.757293168},
    "amount": _add_metric_prefixes("mol", "nμum"),
    "percent": {"%": 1, "percent": 1, "pct": 1, "‰": 0.1},
    "celsius": {"°C": 1},
    "fahrenheit": {"°F": 1},
}
"""Each family's factors by spelling. The keys are stored with a run, and the first wins a tie."""


def match_unit(text: str, family: str) -> tuple[str, float] | None:
    """Return the unit of `family` that `text` starts with, as spelled there, and its factor."""
    if not family or not (match := _compile_unit_pattern(family).match(text)):
        return None
    spelling = re.sub(r"[ .]", "", match["unit"])
    factors = {unit.replace(" ", ""): factor for unit, factor in UNIT_FAMILIES[family].items()}
    if spelling in factors:
        return match[0], factors[spelling]
    # Without its letter case, "mw" could be milliwatts or megawatts.
    candidates = {factor for unit, factor in factors.items() if unit.lower() == spelling.lower()}
    return (match[0], candidates.pop()) if len(candidates) == 1 else None


def is_known_unit(text: str) -> bool:
    return any(match_unit(text, family) for family in UNIT_FAMILIES)


@cache
def _compile_unit_pattern(family: str) -> re.Pattern[str]:
    spellings = sorted(UNIT_FAMILIES[family], key=len, reverse=True)
    choices = "|".join(re.escape(unit).replace(r"\ ", "[ .]*") for unit in spellings)
    # A plural needs two letters before it. The 2 of "m2" is an exponent, but not that of "1h2m".
    plural, end = r"(?:(?<=[a-z]{2})s)?", r"(?![^\W\d]|(?<=\w)[23](?![\w.]))"
    return re.compile(rf"(?i)(?P<unit>{choices}){plural}{end}\.?")
