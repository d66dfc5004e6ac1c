"""Patterns for column names that indicate a column's content."""

import re
from functools import lru_cache

_SUFFIX = r"(?:id|no|nr|nbr|num|number|code|name|key|ref|idx|index|identifier)"
_PERSON = (
    r"patient|subject|subj|participant|respondent|individual|volunteer|proband|player|athlete"
    r"|speaker|listener|chick|mouse|rat"
)
_COUNTABLE_PERSON = (
    r"person|user|customer|cust|client|member|employee|emp|worker|student|pupil|child|infant"
    r"|household|donor|driver|animal|dog|cow|pig|sheep|horse|bird|monkey"
)

GROUP_NAME = (
    rf"(?:{_PERSON}|mrn|usubjid|ptid|uid)(?: ?{_SUFFIX})?"
    rf"|(?:.* )?(?:{_PERSON}|{_COUNTABLE_PERSON}|medical record) ?{_SUFFIX}"
    rf"|(?:id|code|name)(?: of)? (?:{_PERSON}|{_COUNTABLE_PERSON})"
)
"""An identifier of people or animals."""
AMBIGUOUS_GROUP_NAME = rf"(?:{_COUNTABLE_PERSON})(?: ?num)?|pid|sid"
"""Either an identifier of people or animals, or their count or type."""
TOPIC_NAME = r"(?:.* )?(?:subject|animal)(?: ?(?:name|code))?"
"""A school subject or a species, rather than an identifier, if the values are words."""
GENERIC_NAME = (
    rf"(?:case|unit|entity|record|serial|specimen|tag|label|who)(?: ?{_SUFFIX})?|{_SUFFIX}"
    r"|(?:[a-z]|col|column|var|field|feature|unnamed)? ?\d*"
)
"""A name that does not indicate the content."""
FEATURE_ID_NAME = (
    r"(?:.* )?(?:store|shop|outlet|branch|district|region|zone|city|county|state|zip|postcode"
    r"|country|department|category|type|brand|year|season) ?id"
)
"""An identifier of a location, a category or a year, which is a feature."""
YEAR_ID_NAME = r"(?:.* )?(?:year|season) ?id"
INDEX_NAME = r"index|idx|row ?(?:names?|no|num|number)?|no|unnamed \d+"
RANK_NAME = (
    rf"{INDEX_NAME}|.*(?:rank|ranking|position|place|order|id|index)|rk|pos|level 0"
    r"|(?:s|sl|sr|serial) ?(?:n|no|num|number)?"
)
"""A row's position in a list, which is never a time."""
ORIGIN_DATE_NAME = (
    r"(?:.*[^a-z])?(?:born|dob|bday|buil[dt]|construct|manufactur|founded|established"
    r"|hired?(?![a-z])).*|.*birth.*"
)
"""A date or a year that determines an age, so new rows are not expected to have later values."""


def _build_time_pattern(units: str) -> str:
    qualifiers = "time|survey|study|calendar|fiscal|game|match|sale|sales|order|obs"
    return rf"(?:(?:{qualifiers}) ?)?(?:{units})(?: ?(?:no|nr|num|number|idx|index|count|counter))?"


YEAR_NAME = _build_time_pattern("year|yr|yyyy|fy|fyear|season")
QUALIFIED_YEAR_NAME = r"(?:.* )?(?:year|yr|season)(?: .*)?"
QUARTER_NAME = _build_time_pattern("quarter|qtr|q")
MONTH_NAME = _build_time_pattern("month|month name|mnth|mon|mo|mm")
WEEK_NAME = _build_time_pattern("week|wk|week ?of ?year")
DAY_NAME = _build_time_pattern("day|dd|day ?of ?month")
HOUR_NAME = _build_time_pattern("hour|hr|hh")
PANEL_PERIOD_NAME = _build_time_pattern("wave|period|visit|round|quarter|qtr")
"""A period of a panel, and never a factor of an experiment."""
COUNTER_NAME = _build_time_pattern(
    "month|week|wk|day|hour|minute|second|step|tick|cycle|session|epoch|iteration|timestamp|date"
)
DURATION_NAME = _build_time_pattern("t|time|years|months|weeks|days|hours|minutes|seconds")
"""Elapsed time, or a measurement such as a duration or a temperature."""


def match_name_pattern(pattern: str, name: object) -> bool:
    """Match all of `name` as lowercase words: `PatientNo` and `patient#` are "patient no"."""
    return bool(re.fullmatch(pattern, _normalize_name(str(name))))


@lru_cache(maxsize=4096)
def _normalize_name(name: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).replace("#", " no")
    return " ".join(re.findall(r"[^\W_]+", spaced.lower()))
