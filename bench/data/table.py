"""A loaded table and its metadata, which are the input of every later stage."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from pydantic import BaseModel

from bench.data.text_detection import has_mostly_distinct_values
from bench.io.columns.spec import Column


class TableInfo(BaseModel, frozen=True):
    """A table's metadata, which is stored as JSON with each run."""

    name: str
    target: str
    columns: tuple[Column, ...]
    """Every column of the source but the target, in the source's order, and the companions."""
    target_column: Column = Column(name="", role="numeric")
    """How the target's cells are parsed."""
    has_header: bool = True
    checksum: str = ""
    """SHA-256 of the source's bytes, or of a DataFrame's values."""
    unit: str = ""
    """The target's unit, where it is known."""
    notes: tuple[str, ...] = ()
    """Messages on how the source was parsed, which rows and columns were dropped, and advice."""
    caveats: tuple[str, ...] = ()
    credit: str = ""
    recipes: tuple[str, ...] = ()
    """The built-in recipes that are added to this dataset's leaderboard."""
    group_by: str | None = None
    """The group column, or `groups.UNNAMED_GROUP` if no single column defines the groups."""
    order_by: str | None = None
    """The time columns, joined by " and ". Like `group_by`, it is part of a run's identity."""
    weight: str | None = None
    standard_csv_path: str = ""
    """The source's absolute path, if `pandas.read_csv` reads the same values from it."""
    detected: bool = False
    """Whether the groups and the order were detected, rather than set by options."""
    index_name: str = "row"
    """What `Table.line_numbers` counts: "line" or "row"."""

    @property
    def text_names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns if column.role == "text")

    def is_primary_time_column(self, name: str) -> bool:
        """Return whether `name` is the first of the columns in `order_by`."""
        return f"{self.order_by} and ".startswith(f"{name} and ")


@dataclass(frozen=True)
class Table:
    """Typed features and a target, with the structure that the splits must respect."""

    info: TableInfo
    features: pd.DataFrame
    """The feature columns on a RangeIndex: float64, `category` of str, or naive datetime64.

    Text is a `category` too. A time of day has the date 1970-01-01. Missing values are NaN or NaT;
    none is infinite."""
    target: np.ndarray
    """(rows,) finite float64."""
    groups: np.ndarray | None = None
    """(rows,) int64 codes; rows of one group share a fold."""
    order: np.ndarray | None = None
    """(rows,) int64 dense ranks in time; ties share a rank. The rows keep the source's order."""
    holdout: np.ndarray | None = None
    """(rows,) bool: the rows of the test file, which follow the training rows."""
    line_numbers: np.ndarray | None = None
    """(rows,) int64: each row's line or row in its source, which for `holdout` is the test file."""
    weights: np.ndarray | None = None
    """(rows,) positive float64: the sample weights, for training and for scoring."""
    ids: pd.Series | None = None
    """Text on a RangeIndex: the first dropped column that identifies the rows."""
    source_frame: pd.DataFrame | None = None
    """The user's columns with their own labels and dtypes, if a custom model takes them."""

    @property
    def row_count(self) -> int:
        return len(self.target)

    @property
    def training_row_count(self) -> int:
        return self.row_count if self.holdout is None else int((~self.holdout).sum())

    def drop_free_text(self) -> pd.DataFrame:
        """Return the features without the text columns whose values are mostly distinct."""
        names = self.info.text_names
        names = tuple(name for name in names if has_mostly_distinct_values(self.features[name]))
        return self.features.drop(columns=list(names)) if names else self.features

    def with_notes(self, *notes: str) -> "Table":
        """Return a copy with `notes` appended to `info.notes`."""
        return replace(
            self, info=self.info.model_copy(update={"notes": (*self.info.notes, *notes)})
        )

    def mark_test_rows_in_training_groups(self) -> np.ndarray:
        """Return a mask of the test file's rows whose group also has training rows."""
        if self.groups is None:
            return np.zeros(self.row_count - self.training_row_count, bool)
        training, test = np.split(self.groups, [self.training_row_count])
        return np.isin(test, training)

    def mark_test_rows_in_past(self) -> np.ndarray:
        """Return a mask of the test file's rows that are not later than every training row."""
        if self.order is None:
            return np.zeros(self.row_count - self.training_row_count, bool)
        training, test = np.split(self.order, [self.training_row_count])
        return test <= training.max()

    def has_dependent_test_rows(self) -> bool:
        """Return whether a test row has a training group or lies in the training time range."""
        if self.order is not None:
            is_after_start = (
                self.order[self.training_row_count :] >= self.order[: self.training_row_count].min()
            )
            if (self.mark_test_rows_in_past() & is_after_start).any():
                return True
        return bool(self.mark_test_rows_in_training_groups().any())

    def take(self, row_indices: np.ndarray) -> "Table":
        """Return the rows at the ascending `row_indices`, with dense groups and time ranks."""

        def take_values(values: np.ndarray | None, dense: bool = False) -> np.ndarray | None:
            if values is None:
                return None
            return (
                np.unique(values[row_indices], return_inverse=True)[1]
                if dense
                else values[row_indices]
            )

        frame = self.source_frame
        return replace(
            self,
            source_frame=None if frame is None else frame.iloc[row_indices].reset_index(drop=True),
            features=self.features.iloc[row_indices].reset_index(drop=True),
            target=self.target[row_indices],
            groups=take_values(self.groups, dense=True),
            order=take_values(self.order, dense=True),
            holdout=take_values(self.holdout),
            line_numbers=take_values(self.line_numbers),
            weights=take_values(self.weights),
            ids=None if self.ids is None else self.ids.iloc[row_indices].reset_index(drop=True),
        )

    def get_resampling_units(self, row_indices: np.ndarray) -> list[np.ndarray]:
        """Return these rows' codes for each kind of dependence that resampling must preserve.

        The kinds are groups and blocks of time or, without either, duplicate rows.
        """
        unit_codes = [] if self.groups is None else [self.groups[row_indices]]
        if self.order is not None:
            times = pd.factorize(self.order[row_indices], sort=True)[0]
            unit_codes.append(times // max(1, round(np.sqrt(times.max() + 1))))
        return unit_codes or [self.find_first_duplicates()[row_indices]]

    def as_frame(self) -> pd.DataFrame:
        """Return the features, the target and any sample weights as one DataFrame."""
        extra_columns = {self.info.target: self.target, self.info.weight: self.weights}
        return self.features.assign(
            **{name: values for name, values in extra_columns.items() if name is not None}
        )

    def find_first_duplicates(self) -> np.ndarray:
        """Return, for each row, the index of the first row with the same features and target.

        Free text is ignored if the other columns distinguish most rows, so that a record that was
        repeated with another comment is still a duplicate.
        """
        features = self.drop_free_text()
        hashes = hash_rows(features, self.target)
        if features is not self.features and len(np.unique(hashes)) < self.row_count / 2:
            hashes = hash_rows(self.features, self.target)
        _, first_indices, inverse = np.unique(hashes, return_index=True, return_inverse=True)
        return first_indices[inverse]


def hash_rows(features: pd.DataFrame, target: np.ndarray) -> np.ndarray:
    """Return a uint64 hash of each row's features and target."""
    # Adding zero makes -0.0 hash like 0.0.
    columns = [column + 0.0 if column.dtype == float else column for _, column in features.items()]
    frame = pd.concat(
        [*columns, pd.Series(target + 0.0, features.index)], axis=1, ignore_index=True
    )
    return pd.util.hash_pandas_object(frame, index=False).to_numpy()
