"""Parse and encode new rows for prediction."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from bench.data.encoding import FeatureArrays, to_arrays
from bench.data.new_rows import NewRows
from bench.io.files.reading import TableInput
from bench.models.custom.source_frame import attach_source_frame
from bench.storage.results import Results


@dataclass(frozen=True)
class EncodedRows:
    """New rows as a model takes them, with what parsing them found."""

    column_names: list[str]
    """The normalized name of every input column."""
    arrays: FeatureArrays
    is_missing_category: np.ndarray
    """A mask like `arrays.codes`, in which a missing value may have the code of unseen ones."""
    notes: tuple[str, ...] = ()
    unparsed: dict[str, np.ndarray] = field(default_factory=dict)
    """A mask of the unparseable cells, by column name."""

    @classmethod
    def from_parsed(cls, rows: NewRows, data: TableInput, results: Results) -> Self:
        """Encode `rows`, which were read from `data`, for the models of a run."""
        is_missing = rows.values[list(results.schema.categories)].isna().to_numpy(bool)
        arrays = to_arrays(rows.values, results.schema)
        arrays = attach_source_frame(arrays, data, rows, results.table)
        return cls(list(rows.original), arrays, is_missing, rows.notes, rows.unparsed)
