"""Validate and write the output path of the `predict` command."""

import hashlib
import os
import sys
from pathlib import Path

import pandas as pd

from bench.errors import InputError, format_option
from bench.inference.file_formats import OUTPUT_FORMATS
from bench.utils.files import write_atomically

# A prediction file is recognized by these last columns, ignoring those with an optional prefix.
_PREDICTION_COLUMNS = ["prediction", "prediction_low", "prediction_high", "out_of_range"]
_OPTIONAL_COLUMN_PREFIXES = ("out_of_range_columns", "explain_")
_STDOUT_DESCRIPTOR = 1


class Destination:
    """The file or stream at `path`, to which the predictions for the file `source` are written.

    Raises:
        InputError: `path` is `source`, is not a file in an existing directory, or has an
            unsupported suffix.
    """

    def __init__(self, path: Path, source: Path) -> None:
        self._path, self._real_path = path, Path(os.path.realpath(path))
        exists = path.exists()
        self.is_standard_output = exists and os.path.samestat(
            path.stat(), os.fstat(_STDOUT_DESCRIPTOR)
        )
        self._is_stream = self.is_standard_output or (exists and not path.is_file())
        option = format_option("out")
        if self._real_path == Path(os.path.realpath(source)):
            raise InputError(
                f"{option} would overwrite the input file {source}. Choose another path.",
                parameter="out",
            )
        # A resolved path is still a symbolic link only if the links form a cycle.
        if path.is_dir() or not self._real_path.parent.is_dir() or self._real_path.is_symlink():
            raise InputError(
                f"{option} must be a file in an existing directory, but is {path}.", parameter="out"
            )
        suffix_path = self._real_path if self._real_path.suffix and not self._is_stream else path
        suffix = suffix_path.suffix.lower() or ".csv"
        if suffix not in OUTPUT_FORMATS:
            raise InputError(
                f"Cannot write predictions as {suffix} ({suffix_path}). The suffix of {option} "
                f"must be one of {', '.join(OUTPUT_FORMATS)}.",
                parameter="out",
            )
        self._format = OUTPUT_FORMATS[suffix]

    def check_overwrite_is_safe(self, training_checksum: str) -> None:
        """Raise `InputError` if writing would replace anything but earlier predictions."""
        if self._is_stream or not self._real_path.exists():
            return
        with self._real_path.open("rb") as file:
            checksum = hashlib.file_digest(file, "sha256").hexdigest()
        if checksum == training_checksum:  # The training file can be another run's predictions.
            reason = "is the run's training file"
        elif not self._is_prediction_file():
            reason = "exists and is not a prediction file"
        else:
            return
        raise InputError(
            f"{self._path} {reason}. Choose another {format_option('out')}, or overwrite it with "
            f"{format_option('force', True)}.",
            parameter="out",
        )

    def write(self, frame: pd.DataFrame) -> None:
        """Write `frame` in the format of the path's suffix. A file is replaced atomically."""
        if self.is_standard_output:  # Reopening it would truncate a file that is being appended to.
            self._format.write(frame, sys.stdout.buffer)
        elif self._is_stream:
            with self._path.open("wb") as file:
                self._format.write(frame, file)
        else:
            with write_atomically(self._real_path) as temporary, temporary.open("wb") as file:
                self._format.write(frame, file)

    def _is_prediction_file(self) -> bool:
        try:
            names = self._format.read_column_names(self._real_path)
        except Exception:  # Each reader raises its own exceptions for a file in another format.
            return False
        names = [name for name in names if not str(name).startswith(_OPTIONAL_COLUMN_PREFIXES)]
        return names[-len(_PREDICTION_COLUMNS) :] == _PREDICTION_COLUMNS
