"""The description of a column: its role, and how its cells are parsed."""

from typing import Literal

from pydantic import BaseModel

from bench.config.source import DateOrder, Decimal

MISSING_CATEGORY = ""
"""The category that stands for a missing value."""

Role = Literal["numeric", "categorical", "text", "date", "time", "dropped"]
ValueFormat = Literal[
    "",
    "tick",  # An indicator: 1, or an empty cell for 0.
    "years",  # Parentheses do not negate the number.
    "duration_hh_mm",  # 1:30 is 5,400 seconds.
    "duration_mm_ss",  # 1:30 is 90 seconds.
    "yyyymmdd",
    "spreadsheet_serial",
    "unix_s",
    "unix_ms",
    "unix_us",
    "unix_ns",
]
"""Stored identifiers: renaming one needs a migration."""
DURATION_FORMATS = ("duration_hh_mm", "duration_mm_ss")
NUMBER_PLACEHOLDER = "#"
"""Stands for the number in a label such as ">#". Alone, it labels a number with no other text."""


class Column(BaseModel, frozen=True):
    """A column's role, and the settings that parse a new cell independently of other rows."""

    name: str
    role: Role
    reason: str = ""
    """Why the column was dropped."""
    source: str = ""
    """For a companion, the numeric column whose affixes it holds. The input has no companions."""
    longitude: str = ""
    """For a latitude, the name of its longitude."""
    decimal: Decimal | None = None
    rules_out_thousands: bool = False
    """Whether both 1,234 and 1.234 are parsed as 1.234, regardless of `decimal`."""
    date_order: DateOrder | None = None
    value_format: ValueFormat = ""
    unit: str | None = None
    """The currency and the other text that most numbers have. None accepts any."""
    magnitudes: tuple[str, ...] = ("k", "K", "M")
    """The suffixes that multiply a number, besides unambiguous words such as "million"."""
    unit_family: str = ""
    base_unit: str = ""
    """Units of this key of `units.UNIT_FAMILIES` are converted into `base_unit`."""
    affix_policy: Literal["check", "ignore", "missing"] = "check"
    """How to handle an affix that no companion keeps. "check" rejects it if it makes the value
    uncertain, and "ignore" uses the number regardless. "missing", which migrated runs have, makes
    the cell missing, converts only `magnitudes`, and rejects only a column with no number in
    `unit`."""
    sentinels: tuple[str, ...] = ()
    """The values, or labels such as "<#", that are parsed as missing values."""
    nan_is_missing: bool = False
    """Whether NaN in a DataFrame is a missing value, although "NA" or "None" is a category."""
