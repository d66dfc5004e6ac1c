"""The cache of fits: each learner's result on each fold, stored as soon as it is known."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import numpy as np

from bench.models.base import FailureKind, FitFailure
from bench.storage.database import Database, open_in_memory

_NO_PREDICTIONS = np.empty(0)


@dataclass(frozen=True, slots=True)
class FoldResult:
    """The result of one fit. It contains nothing that depends on the test rows' targets."""

    score: float = np.nan
    """The error on the fold's validation rows, or NaN without any."""
    seconds: float = 0.0
    epochs: int = 0
    failure: FitFailure | None = None
    curve: tuple[float, ...] = ()
    """The validation error after each epoch, if it was requested."""
    validation: np.ndarray = field(default_factory=lambda: _NO_PREDICTIONS)
    test: np.ndarray = field(default_factory=lambda: _NO_PREDICTIONS)
    """Both are offsets from `Workload.center`, so that float32 suffices at any scale."""


@dataclass(frozen=True, slots=True)
class Evaluation:
    """A learner's scores and training time on the folds of one split."""

    inner_score: float
    """The mean error over the inner folds, or NaN unless all of them were fitted."""
    seconds: float
    failure: FitFailure | None = None
    fold_scores: tuple[float, ...] = ()
    """The errors of the first inner folds, up to any that failed."""
    epoch_scores: tuple[float, ...] = ()
    """The mean error over the inner folds after each epoch, if it was requested."""


def make_fit_key(split_name: str, learner_key: str, fold: int) -> str:
    """Return a fit's key, which depends on no tuner."""
    return f"fit/{split_name}/{learner_key}/{fold}"


class FitCache:
    """A cache that keeps predictions in the database, so that trials do not accumulate memory."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._summaries: dict[str, FoldResult] = {}

    def put(self, key: str, result: FoldResult) -> None:
        self._cache_summary(key, result)
        failure = result.failure
        if failure and failure.kind != FailureKind.DIVERGED:
            return  # A custom model's error may be transient, so the next run retries the fit.
        fields = {
            "score": result.score,
            "seconds": result.seconds,
            "epochs": result.epochs,
            "divergence": failure and failure.message,
            "curve": result.curve,
            "dtype": result.test.dtype.str,
            "validation_count": len(result.validation),
        }
        self._database.put_bytes(key, fields, result.validation.tobytes() + result.test.tobytes())

    def has_prefix(self, prefix: str) -> bool:
        return bool(self._database.keys(prefix))

    def get_summary(self, key: str) -> FoldResult | None:
        """Return the result without its predictions, or None if it is not cached."""
        if key not in self._summaries and key in self._database:
            self._cache_summary(key, self.load(key))
        return self._summaries.get(key)

    def load(self, key: str) -> FoldResult:
        """Return a stored result with its predictions."""
        fields, content = self._database.get_bytes(key)
        predictions, message = np.frombuffer(content, fields["dtype"]), fields["divergence"]
        return FoldResult(
            score=fields["score"],
            seconds=fields["seconds"],
            epochs=fields["epochs"],
            failure=FitFailure(FailureKind.DIVERGED, message) if message else None,
            curve=tuple(fields["curve"]),
            validation=predictions[: fields["validation_count"]],
            test=predictions[fields["validation_count"] :],
        )

    def _cache_summary(self, key: str, result: FoldResult) -> None:
        self._summaries[key] = replace(result, validation=_NO_PREDICTIONS, test=_NO_PREDICTIONS)


@contextmanager
def open_memory_cache() -> Iterator[FitCache]:
    with open_in_memory() as database:
        yield FitCache(database)
