"""Select a table's features, and drop its indexes, IDs and constant columns."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from enum import Enum

import pandas as pd

from bench.data.coordinates import find_coordinate_pairs
from bench.data.encoding import DATE_CYCLES
from bench.data.identifiers import is_named_group_id, is_serial_group_id
from bench.data.temporal.axes import is_row_number
from bench.data.temporal.detection import detect_time_order
from bench.data.text_detection import has_mostly_distinct_values, is_text_column
from bench.errors import format_option
from bench.io.cells import MISSING_TOKENS, match_pattern, match_tokens
from bench.io.columns.parsing import ParsedColumn
from bench.io.columns.roles import ID_NAME, is_categorical_id
from bench.io.columns.spec import Column
from bench.io.limits import MAX_CATEGORIES, MAX_FEATURES, MIN_CATEGORY_COUNT, check_limit
from bench.io.name_patterns import FEATURE_ID_NAME, INDEX_NAME, match_name_pattern
from bench.utils.formatting import format_list, pluralize

_CODE_PATTERN = r"\p{L}+[-_]?\d[-\w]*|[0-9a-f]{8}[-0-9a-f]*"
_SEPARATOR_PATTERN = r"[,;|\s]+"
# With fewer rows, any column may look like an index by chance.
_MIN_ROW_COUNT = 10
_MAX_LISTED_NAMES = 40


class DropReason(Enum):
    """Why a column is not a feature. The value is the display text in `Column.reason`."""

    EMPTY = "empty"
    CONSTANT = "constant"
    SEPARATORS = "contains only separators"
    INDEX = "index"
    ROW_NUMBER = "row number"
    ID = "ID"
    REPEATED_ID = "repeated ID"
    FREE_TEXT = "ID, address or text without shared words: most values are distinct"
    DATASET_CONFIG = "dataset config"
    REQUESTED = "on request"
    GROUP_LABELS = "group labels"
    SAMPLE_WEIGHTS = "sample weights"


class GroupIdColumn(Column, frozen=True):
    """A repeated ID that is kept as a feature, and whose rows must still share a fold."""


@dataclass(frozen=True)
class FeatureSelection:
    """The candidate columns with their final roles, and the values of those that are features."""

    columns: dict[str, Column]
    frame: pd.DataFrame
    notes: list[str]
    drop_reasons: dict[str, DropReason]


def select_features(
    parsed: Mapping[str, ParsedColumn],
    index: pd.Index,
    target: pd.Series,
    *,
    forced_names: Collection[str] = (),
    text_names: Collection[str] = (),
    unnamed_columns: Collection[str] = (),
    keep_identifiers: bool = False,
) -> FeatureSelection:
    """Decide which of the `parsed` columns are features.

    The columns in `forced_names`, whose type the user set, are kept unless they are constant. With
    `keep_identifiers`, so is every ID, counter or text that a model could learn from, and a
    repeated ID becomes a `GroupIdColumn`. Categorical columns get the role "text" if they are in
    `text_names`, or are detected as text.
    """
    parsed = {name: _fill_checkbox_blanks(candidate) for name, candidate in parsed.items()}
    reasons = {
        name: _get_uninformative_reason(candidate.values)
        or (
            None
            if name in forced_names
            else _classify_identifier(candidate.values, target, name in unnamed_columns)
        )
        for name, candidate in parsed.items()
    }
    reasons |= _resolve_serial_numbers(parsed, reasons, target, forced_names)
    for name, candidate in parsed.items():
        may_be_text = name not in forced_names and reasons[name] in (None, DropReason.FREE_TEXT)
        if name in text_names or (may_be_text and is_text_column(candidate.values)):
            column = candidate.column.model_copy(update={"role": "text"})
            parsed[name] = replace(candidate, column=column)
            reasons[name] = None if may_be_text else reasons[name]
    if keep_identifiers:
        for name, reason in reasons.items():
            if reason is DropReason.REPEATED_ID:
                column = GroupIdColumn(**dict(parsed[name].column))
                parsed[name] = replace(parsed[name], column=column)
            if reason is DropReason.REPEATED_ID or _is_learnable(parsed[name].values):
                reasons[name] = None
    drop_reasons = {name: reason for name, reason in reasons.items() if reason}
    if len(drop_reasons) == len(parsed):  # A counter such as the day may be the only feature.
        drop_reasons = {
            name: reason
            for name, reason in drop_reasons.items()
            if reason is not DropReason.ROW_NUMBER
        }
    columns, values, notes = {}, {}, []
    for name, candidate in parsed.items():
        if name in drop_reasons:
            columns[name] = make_dropped_column(name, drop_reasons[name])
            continue
        columns[name], values[name] = candidate.column, candidate.values
        notes += candidate.notes
        if not (name in forced_names or keep_identifiers):
            notes += _suggest_options(candidate.values)
    frame = pd.DataFrame(values, index)
    for name, longitude in find_coordinate_pairs(frame).items():
        columns[name] = columns[name].model_copy(update={"longitude": longitude})
    encoded_count = sum(
        _count_encoded_features(frame[name], columns[name].role == "text") for name in frame
    )
    check_limit(encoded_count, MAX_FEATURES, "encoded features")
    return FeatureSelection(columns, frame.reset_index(drop=True), notes, drop_reasons)


def make_dropped_column(name: str, reason: DropReason) -> Column:
    return Column(name=name, role="dropped", reason=reason.value)


def format_drop_notes(columns: Iterable[Column]) -> list[str]:
    """Return one note per drop reason, which names the `columns` dropped for that reason."""
    names_by_reason: dict[str, list[str]] = {}
    for column in columns:
        if column.role == "dropped":
            names_by_reason.setdefault(column.reason, []).append(repr(column.name))
    return [
        f"Dropped {pluralize('column', len(names))} {format_list(names, _MAX_LISTED_NAMES)} "
        f"({reason})."
        for reason, names in names_by_reason.items()
    ]


def is_id_column(name: str, cells: pd.Series) -> bool:
    """Return whether a dropped column is an ID, judged by its `name` or by codes such as P017."""
    if ID_NAME.search(name) or is_named_group_id(name, cells) or is_serial_group_id(name, cells):
        return True
    return cells.dtype in ("str", "category") and _is_code_column(cells.dropna().astype("str"))


def is_row_identifier(name: str, cells: pd.Series, reason: DropReason) -> bool:
    """Return whether a column dropped for `reason` is an index or an ID, rather than free text."""
    return reason in (DropReason.INDEX, DropReason.ROW_NUMBER) or is_id_column(name, cells)


def _resolve_serial_numbers(
    parsed: Mapping[str, ParsedColumn],
    reasons: Mapping[str, DropReason | None],
    target: pd.Series,
    forced_names: Collection[str],
) -> dict[str, DropReason | None]:
    """Return new drop reasons for the columns whose role depends on the table's time axis.

    A row number that is the axis is a feature. So is a serial ID that is a panel's entity.
    """
    serial_ids = [
        name
        for name, reason in reasons.items()
        if not reason
        and name not in forced_names
        and is_serial_group_id(name, parsed[name].values, target)
    ]
    if not serial_ids and DropReason.ROW_NUMBER not in reasons.values():
        return {}
    candidates = {
        name: parsed[name].values
        for name, reason in reasons.items()
        if reason in (None, DropReason.ROW_NUMBER, DropReason.REPEATED_ID)
    }
    time_order = detect_time_order(pd.DataFrame(candidates, copy=False), target.to_numpy(float))
    time_columns = time_order.axis.columns if time_order else ()
    entity_columns = time_order.entity_columns if time_order else ()
    return {name: DropReason.REPEATED_ID for name in serial_ids if name not in entity_columns} | {
        name: None for name in time_columns if reasons[name] is DropReason.ROW_NUMBER
    }


def _is_code_column(text: pd.Series) -> bool:
    distinct = text[~match_tokens(text, MISSING_TOKENS)].drop_duplicates()
    return len(distinct) > 20 and bool(match_pattern(distinct, _CODE_PATTERN).all())


def _is_learnable(values: pd.Series) -> bool:
    # Rare categories are pooled, so a column that has no others is encoded as a constant.
    is_all_rare = values.dtype == "category" and values.value_counts().max() < MIN_CATEGORY_COUNT
    return not (is_all_rare or values.isna().all() or _is_constant(values))


def _get_uninformative_reason(values: pd.Series) -> DropReason | None:
    if values.isna().all():
        return DropReason.EMPTY
    if _is_constant(values):
        return DropReason.CONSTANT
    return DropReason.SEPARATORS if _is_separator_column(values) else None


def _is_constant(values: pd.Series) -> bool:
    if values.dtype == "category":
        return values.nunique(dropna=False) == 1
    return values.min() == values.max() and values.isna().sum() < MIN_CATEGORY_COUNT


def _is_separator_column(values: pd.Series) -> bool:
    """Return whether the name, or every category, consists of separators left by an export."""
    if re.fullmatch(_SEPARATOR_PATTERN, str(values.name)):
        return True
    return values.dtype == "category" and all(
        re.fullmatch(_SEPARATOR_PATTERN, category) for category in values.cat.categories
    )


def _fill_checkbox_blanks(parsed: ParsedColumn) -> ParsedColumn:
    """Replace the missing values with 0 in a numeric column whose other values are all 1."""
    values = parsed.values
    if parsed.column.role == "numeric" and values.hasnans and values.min() == values.max() == 1:
        note = f"Column {values.name!r} contains only 1 and blanks, so a blank is parsed as 0."
        column = parsed.column.model_copy(update={"value_format": "tick"})
        return ParsedColumn(column, values.fillna(0), [*parsed.notes, note])
    return parsed


def _classify_identifier(
    values: pd.Series, target: pd.Series, is_unnamed: bool
) -> DropReason | None:
    """Return the drop reason of a column that identifies rows, or None if it describes them."""
    name, non_missing = str(values.name), values.dropna()
    is_text = values.dtype == "category"
    if values.dtype.kind == "M" or not (is_text or (non_missing % 1 == 0).all()):
        return None
    distinct_count = non_missing.nunique()
    is_feature_id = (
        match_name_pattern(FEATURE_ID_NAME, name)
        and len(non_missing) >= MIN_CATEGORY_COUNT * distinct_count
    )
    has_id_name = ID_NAME.search(name) and distinct_count > 2 and not is_feature_id
    if (has_id_name and not is_categorical_id(values)) or is_named_group_id(name, values, target):
        return DropReason.ID if distinct_count > 0.9 * len(non_missing) else DropReason.REPEATED_ID
    if distinct_count == len(values) and (is_unnamed or match_name_pattern(INDEX_NAME, name)):
        return DropReason.INDEX
    if len(non_missing) < _MIN_ROW_COUNT:
        return None
    if is_text:
        return DropReason.FREE_TEXT if has_mostly_distinct_values(values) else None
    return DropReason.ROW_NUMBER if is_row_number(values.sort_index()) else None


def _suggest_options(values: pd.Series) -> list[str]:
    """Return a note if a categorical feature may be numeric or a group ID instead."""
    if values.dtype != "category":
        return []
    counts = values.value_counts()
    categories = pd.Series(counts.index, dtype="str")
    is_number = categories.str.fullmatch(r"[-+]?[\d.,]+")
    number_count = counts[is_number.to_numpy()].sum()
    word_count = counts[~(is_number | match_tokens(categories, MISSING_TOKENS)).to_numpy()].sum()
    if number_count > word_count > 0:
        return [
            f"Column {values.name!r} mixes numbers and words, and was parsed as categorical. "
            f"Use {format_option('numeric', values.name)} to parse it as numeric."
        ]
    if len(categories) > 20 and match_pattern(categories, r"\p{L}*[-_]?\d+").all():
        return [
            f"Column {values.name!r} looks like a repeated ID. "
            f"Consider {format_option('group_by', values.name)}."
        ]
    return []


def _count_encoded_features(values: pd.Series, is_text: bool) -> int:
    if values.dtype == "category":
        if is_text:  # Its score, and the values that are frequent enough for one-hot columns.
            return 1 + min((values.value_counts() >= MIN_CATEGORY_COUNT).sum(), MAX_CATEGORIES)
        return min(values.nunique(dropna=False), MAX_CATEGORIES + 1)
    return 1 + len(DATE_CYCLES) if values.dtype.kind == "M" else 1
