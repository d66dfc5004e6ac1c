"""Decide whether a column of strings is text, rather than a few categories or an identifier."""

from collections import Counter

import numpy as np
import pandas as pd

from bench.io.cells import match_pattern
from bench.io.limits import MAX_CATEGORIES
from bench.io.name_patterns import match_name_pattern
from bench.io.tokenization import extract_terms

_MIN_DISTINCT_COUNT = 40
_SAMPLE_SIZE = 2_000
# A term in a larger fraction of the values is a prefix, as in "Order 1234".
_MAX_TERM_FRACTION = 0.9
_MIN_FREE_TEXT_SHARED_FRACTION, _MIN_CATEGORY_SHARED_FRACTION = 0.2, 0.5

_CONTACT_NAME = (
    r"(?:.* )?(?:address|addr|adresse|street|e ?mail|url|uri|link|website|(?:tele)?phone"
    r"|file ?(?:name|path))(?: ?(?:line|number|no|name))?(?: ?\d)?"
)
_STREET_SUFFIX = (
    r"st|street|ave?|avenue|rd|road|blvd|boulevard|dr|drive|ln|lane|way|ct|court|pl|place|ter"
    r"|terrace|hwy|highway|pkwy|parkway|cir|circle|close|crescent|sq|square"
)
_STREET_PREFIX = r"rue|avenue|avenida|calle|carrer|rua|via|viale|piazza|ulica|ul|улица|ул|jalan"
_CONTACT_PATTERN = (
    r"(?i:(?:[a-z][a-z0-9+]*://|www\.)\S+|[^\s@]+@[^\s@]+\.[^\s@]+"
    r"|[\w.-]+\.(?:com|org|net|io|edu|gov)(?:/\S*)?|\S+\.(?:jpe?g|png|gif|pdf|html?)"
    rf"|(?:[^,]{{1,20}}, )?\d[\w/-]*,? (?:\S+ ){{1,4}}(?:{_STREET_SUFFIX})\b.{{0,60}}"
    rf"|\d+,? (?:{_STREET_PREFIX})\.? .{{1,60}}|(?:{_STREET_PREFIX})\.? \D{{1,40}} \d.{{0,40}}"
    r"|\D{1,40}(?:straße|strasse|str\.|weg|platz|gasse|allee|straat|laan|gatan|vej) \d.{0,40})"
)
_CODE_PATTERN = r"[\w#./:=+-]*\d[\w#./:=+-]*"


def is_text_column(values: pd.Series) -> bool:
    """Return whether a model can learn more from the terms of `values` than from their categories.

    That holds for more categories than are one-hot encoded, and for values that share words.
    """
    if values.dtype != "category" or len(values.cat.categories) <= _MIN_DISTINCT_COUNT:
        return False
    is_free_text = has_mostly_distinct_values(values)
    population = values.dropna() if is_free_text else pd.Series(values.cat.categories)
    sample = population.iloc[:: len(population) // _SAMPLE_SIZE + 1].astype("str")
    if match_name_pattern(_CONTACT_NAME, values.name) and not _is_prose(sample):
        return False
    if match_pattern(sample, _CONTACT_PATTERN).mean() >= 0.5:
        return False
    if is_free_text:
        is_code = match_pattern(sample, _CODE_PATTERN).mean() >= 0.8
        return not is_code and _compute_shared_fraction(sample) >= _MIN_FREE_TEXT_SHARED_FRACTION
    return (
        len(values.cat.categories) > MAX_CATEGORIES
        or _compute_shared_fraction(sample) >= _MIN_CATEGORY_SHARED_FRACTION
    )


def has_mostly_distinct_values(values: pd.Series) -> bool:
    """Return whether the non-missing `values` have fewer than two rows each, on average."""
    return values.nunique() > values.count() / 2


def _is_prose(sample: pd.Series) -> bool:
    """Return whether the values are longer than addresses, as the body of an e-mail is."""
    return bool(sample.str.count(" ").median() >= 12)


def _compute_shared_fraction(sample: pd.Series) -> float:
    """Return the fraction of `sample` that shares a non-numeric term with other values."""
    term_sets = [set(extract_terms(text)) for text in sample]
    counts = Counter(term for terms in term_sets for term in terms)
    shared_terms = {
        term
        for term, count in counts.items()
        if 2 <= count <= _MAX_TERM_FRACTION * len(sample) and any(map(str.isalpha, term))
    }
    return float(np.mean([not shared_terms.isdisjoint(terms) for terms in term_sets]))
