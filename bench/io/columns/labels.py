"""Handle the text of numeric cells that their values do not represent, such as the > of >20."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from bench.errors import format_option
from bench.io.cells import make_cell_error
from bench.io.columns.affixes import is_in_column_unit, is_other_unit
from bench.io.columns.numbers import Quantities
from bench.io.columns.spec import DURATION_FORMATS, NUMBER_PLACEHOLDER, Column
from bench.io.limits import MIN_CATEGORY_COUNT
from bench.utils.formatting import format_count

_NO_UNIT_LABEL = f"{NUMBER_PLACEHOLDER} without unit"
_MAX_LISTED_LABELS = 10


class LabeledNumbers:
    """The non-missing cells of a numeric column, each with a value and a label such as ">#"."""

    def __init__(self, text: pd.Series, quantities: Quantities, column: Column) -> None:
        self._text, self._quantities, self._column = text, quantities, column
        affixes = quantities.affixes
        self._is_word = np.isnan(quantities.values)
        self._is_bare = quantities.get_mask([not affix.has_unit for affix in affixes])
        self._lacks_unit = np.zeros(len(text), bool)
        if column.unit == "%":
            self._lacks_unit = self._is_bare & _is_fraction(quantities.values)
        self._is_sentinel = quantities.get_mask(
            [affix.label in column.sentinels for affix in affixes]
        )
        self._is_labeled = quantities.get_mask(
            [affix.label != NUMBER_PLACEHOLDER for affix in affixes]
        )
        self._is_labeled &= ~self._is_sentinel
        discards_labels = column.affix_policy == "missing" and column.unit is not None
        self._is_discarded = self._is_labeled & discards_labels

    def get_values(self) -> pd.Series:
        """Return the values, with NaN for unparseable cells and without the sentinel labels."""
        values = np.where(self._is_discarded, np.nan, self._quantities.values)
        series = pd.Series(values, self._text.index)
        return series[~self._is_sentinel] if self._is_sentinel.any() else series

    def get_labels(self, index: pd.Index) -> pd.Series:
        """Return a label for each row of `index`. A cell without a number is its own label."""
        labels = pd.array([affix.label for affix in self._quantities.affixes], "str")
        series = pd.Series(labels.take(self._quantities.affix_codes), self._text.index)
        series = series.mask(self._lacks_unit, _NO_UNIT_LABEL).mask(self._is_word, self._text)
        return series[~self._is_sentinel].reindex(index, fill_value=NUMBER_PLACEHOLDER)

    def needs_companion(self) -> bool:
        """Return whether the numbers' labels differ, or a word is frequent enough to learn."""
        if not (self._is_labeled | self._lacks_unit | self._is_word).any():
            return False
        labels = self.get_labels(self._text.index)
        word_counts = labels[self._is_word].value_counts()
        return labels[~self._is_word].nunique() > 1 or word_counts.max() >= MIN_CATEGORY_COUNT

    def check_new_feature(self, known_labels: Collection[str]) -> None:
        """Reject numbers in a unit that the model cannot use."""
        column, quantities = self._column, self._quantities
        if self._lacks_unit.any() and _NO_UNIT_LABEL not in known_labels:
            reject_percent_fractions(self._text[self._is_bare], quantities.values[self._is_bare])
        if known_labels or not self._is_labeled.any():
            return
        if column.affix_policy == "missing" and not (self._is_labeled | self._is_word).all():
            return
        is_rejected = quantities.get_mask(
            [is_other_unit(affix, column) for affix in quantities.affixes]
        )
        if (is_rejected := is_rejected & self._is_labeled).any():
            unit = quantities.affixes[quantities.affix_codes[is_rejected.argmax()]].unit
            expected = f"was in {column.unit!r}" if column.unit else "had no unit"
            raise make_cell_error(
                self._text[is_rejected], f"is in {unit!r}, but the training table {expected}."
            )
        is_annotation = [not is_in_column_unit(affix, column) for affix in quantities.affixes]
        self._is_discarded |= quantities.get_mask(is_annotation) & self._is_labeled

    def check_target(self, *, is_new: bool) -> None:
        """Reject cells that hold a number but no certain value, instead of dropping their rows."""
        column, quantities = self._column, self._quantities
        if column.affix_policy == "missing":
            self.check_new_feature(())
        if column.affix_policy != "check":
            return
        is_uncertain = self._is_labeled & quantities.get_mask(
            [affix.is_bound or not is_in_column_unit(affix, column) for affix in quantities.affixes]
        )
        is_uncertain |= self._lacks_unit
        if (
            column.value_format == "duration_hh_mm" and not is_new
        ):  # Among 2h 50m, 45 may be minutes.
            is_uncertain |= self._is_bare & (quantities.values != 0)
        if self._is_word.any():
            is_uncertain[self._is_word] = self._text[self._is_word].str.contains(r"\d")
        if is_uncertain.any():
            raise make_cell_error(
                self._text[is_uncertain], self._format_target_error(is_uncertain, is_new)
            )

    def make_notes(self, *, has_companion: bool, is_new: bool) -> list[str]:
        """Return a note on the converted cells, and one on the labels that no feature keeps."""
        column, quantities, notes = self._column, self._quantities, []
        is_converted = quantities.get_mask([abs(affix.factor) != 1 for affix in quantities.affixes])
        if column.value_format in DURATION_FORMATS and not self._is_bare.all():
            is_converted = ~self._is_word & ~self._is_bare
        if is_converted.any() and not (is_new and column.value_format in DURATION_FORMATS):
            unit = f" to {column.unit}" if column.unit else ""
            notes.append(f"Converted {column.name!r}{unit}: {self._format_example(is_converted)}.")
        is_ignored = self._is_labeled & ~self._is_discarded
        if is_ignored.any() and not has_companion:
            notes.append(
                f"In {column.name!r}, ignored the text around the number in "
                f"{format_count(is_ignored.sum(), 'cell')}: {self._format_example(is_ignored)}."
            )
        return notes

    def _format_example(self, mask: np.ndarray) -> str:
        index = mask.argmax()
        return f"{self._text.iloc[index]} is {self._quantities.values[index]:,.10g}"

    def _format_target_error(self, is_uncertain: np.ndarray, is_new: bool) -> str:
        labels = self.get_labels(self._text.index).mask(self._is_bare & ~self._is_labeled)
        labels = labels.fillna(self._text)[is_uncertain].unique()
        options = [format_option("missing", label) for label in labels[:_MAX_LISTED_LABELS]]
        if len(labels) > _MAX_LISTED_LABELS:
            options.append(f"(and {len(labels) - _MAX_LISTED_LABELS:,} more)")
        unit = f" in {self._column.unit!r}" if self._column.unit else ""
        return (
            f"is not an exact target value{unit}. Correct such cells, or "
            f"{'train with' if is_new else 'pass'} {format_option('numeric', self._column.name)} "
            f"to use each number as written (for a range, its midpoint), or {' '.join(options)} "
            "to drop these rows."
        )


def reject_percent_fractions(cells: pd.Series, values: np.ndarray) -> None:
    """Reject bare fractions in a percent column, because a workbook stores 12% as 0.12."""
    if (is_fraction := _is_fraction(values)).any():
        raise make_cell_error(
            cells[is_fraction],
            "could be a fraction or a percentage, and the training table was in '%'. Write "
            "it as text with a % sign.",
        )


def _is_fraction(values: np.ndarray) -> np.ndarray:
    return (values != 0) & (np.abs(values) < 1)
