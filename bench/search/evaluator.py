"""Get a learner's results on a split: from the cache where it has them, or else from a worker."""

from collections.abc import Iterable, Mapping
from concurrent.futures import Future
from dataclasses import replace

import numpy as np

from bench.data.splitting.splits import Split
from bench.execution.base import Executor
from bench.execution.tasks import Task, make_completed_future, wait_for
from bench.models.base import Learner
from bench.models.workload import Workload
from bench.search.fitting import evaluate_folds
from bench.storage.fits import Evaluation, FitCache, FoldResult, make_fit_key

_NO_PREREQUISITE = make_completed_future()


class Evaluator:
    def __init__(
        self,
        workload: Workload,
        executor: Executor,
        cache: FitCache,
        prerequisites: Mapping[str, Future[None]] | None = None,
    ) -> None:
        """`prerequisites` has, by learner name, what must be done before a fit can start."""
        self.workload, self.executor, self._cache = workload, executor, cache
        self._prerequisites = prerequisites or {}
        self._pending: dict[str, tuple[Future[list[FoldResult]], int]] = {}
        self.epochs_by_fit: dict[str, int] = {}
        """The epochs of each distinct fit that was requested, cached or not."""

    def get_prerequisite(self, learner_name: str) -> Future[None]:
        return self._prerequisites.get(learner_name, _NO_PREREQUISITE)

    def cancel_pending(self) -> None:
        """Abandon the fits that no task waits for any more."""
        self.executor.cancel_pending()
        self._pending.clear()

    def is_cached(self, split: Split, learner: Learner) -> bool:
        """Return whether the learner's first inner fold needs no training."""
        return self._cache.has_prefix(_make_key(split, learner, 0))

    def cross_validate(self, split: Split, learner: Learner) -> Task[Evaluation]:
        """Fit the inner folds, and any other fold that the learner predicts with."""
        folds = dict.fromkeys(split.inner_folds + learner.get_prediction_folds(split))
        return self.evaluate(split, learner, tuple(folds))

    def evaluate(
        self,
        split: Split,
        learner: Learner,
        folds: tuple[int, ...],
        next_folds: tuple[int, ...] = (),
    ) -> Task[Evaluation]:
        """Fit `folds`, and summarize them up to the first that fails. Also start `next_folds`."""
        yield from wait_for(self.get_prerequisite(learner.name))
        self._submit_folds(split, learner, folds + next_folds)
        scores, seconds = list[float](), 0.0
        for fold in folds:
            result = yield from self._wait_for_result(_make_key(split, learner, fold))
            seconds += result.seconds
            if result.failure:
                self._discard_pending(split, learner, folds)
                return Evaluation(np.nan, seconds, result.failure, tuple(scores))
            scores += [result.score] if fold in split.inner_folds else []
        is_complete = len(scores) == len(split.inner_folds)
        inner_score = float(np.mean(scores)) if is_complete else np.nan
        return Evaluation(inner_score, seconds, None, tuple(scores))

    def record_curve(
        self, split: Split, learner: Learner, stop_epoch: int | None
    ) -> Task[Evaluation]:
        """Return `epoch_scores`, at least up to `stop_epoch` or up to any fold's failure."""
        yield from wait_for(self.get_prerequisite(learner.name))
        recording, results = replace(learner, curve_kind="score", stop_epoch=stop_epoch), []
        for fold in split.inner_folds:  # One by one, so that a failure skips no later fold.
            self._submit_folds(split, recording, (fold,))
        for fold in split.inner_folds:
            key, plain_key = _make_key(split, recording, fold), _make_key(split, learner, fold)
            results.append(result := (yield from self._wait_for_result(key, plain_key)))
            if not (stop_epoch or result.failure or self._cache.get_summary(plain_key)):
                self._cache.put(plain_key, self._cache.load(key))
        curves = zip(*(result.curve for result in results), strict=False)
        failed = min((r for r in results if r.failure), key=lambda r: len(r.curve), default=None)
        scores = tuple(sum(values) / len(values) for values in curves)
        # A failure after the shortest curve's end is met at a later checkpoint.
        failure = failed.failure if failed and len(failed.curve) == len(scores) else None
        return Evaluation(np.nan, sum(r.seconds for r in results), failure, epoch_scores=scores)

    def get_validation_predictions(self, split: Split, learner: Learner) -> np.ndarray:
        """Return a cross-validated learner's predictions for `split.validation_indices`."""
        folds = split.validation_folds
        offsets = np.empty(len(folds))
        for fold in split.inner_folds:
            offsets[folds == fold] = self._cache.load(_make_key(split, learner, fold)).validation
        return offsets + self.workload.center[split.name]

    def get_test_predictions(
        self, split: Split, learner: Learner, folds: Iterable[int] | None = None
    ) -> np.ndarray:
        """Return the mean over evaluated `folds`, by default the learner's prediction folds."""
        keys = [_make_key(split, learner, f) for f in folds or learner.get_prediction_folds(split)]
        offsets = np.mean([self._cache.load(key).test for key in keys], axis=0)
        return offsets.astype(np.float64) + self.workload.center[split.name]

    def compute_test_error(self, split: Split, learner: Learner) -> float:
        return self.workload.compute_error(split.test, self.get_test_predictions(split, learner))

    def _submit_folds(self, split: Split, learner: Learner, folds: tuple[int, ...]) -> None:
        keys = {}
        for fold in folds:
            key = _make_key(split, learner, fold)
            if (cached := self._cache.get_summary(key)) and cached.failure:
                break
            if cached is None and key not in self._pending:  # Another search may have asked.
                keys[fold] = key
        if not keys:
            return
        seconds = learner.estimate_seconds(self.workload, len(split.train))
        is_batched = seconds <= self.executor.min_task_seconds
        for batch in [tuple(keys)] if is_batched else [(fold,) for fold in keys]:
            future = self.executor.submit(evaluate_folds, learner, split.name, batch)
            self._pending |= {keys[fold]: (future, index) for index, fold in enumerate(batch)}

    def _wait_for_result(self, key: str, fit_id: str = "") -> Task[FoldResult]:
        """`fit_id` is equal for the results of one fit at several checkpoints."""
        if key in self._pending:
            future, index = self._pending[key]
            results = yield from wait_for(future)
            if self._pending.pop(key, None):
                self._cache.put(key, results[index])
        result = self._cache.get_summary(key)
        assert result is not None
        fit_id = fit_id or key
        self.epochs_by_fit[fit_id] = max(result.epochs, self.epochs_by_fit.get(fit_id, 0))
        return result

    def _discard_pending(self, split: Split, learner: Learner, folds: tuple[int, ...]) -> None:
        for fold in folds:
            self._pending.pop(_make_key(split, learner, fold), None)


def _make_key(split: Split, learner: Learner, fold: int) -> str:
    key = make_fit_key(split.key, learner.fit_key, fold) + "/"
    key += "checked" if np.isfinite(learner.max_training_error) else ""
    return key + (f"curve{learner.stop_epoch or ''}" if learner.curve_kind else "")
