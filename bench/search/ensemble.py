"""Select the members of the ensemble and of the blend from out-of-fold predictions."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from bench.config.metrics import LOSS_EXPONENT, METRICS_IN_TARGET_UNITS, compute_residuals
from bench.config.names import BEST_LINEAR
from bench.config.settings import Metric
from bench.data.splitting.splits import FULL_TRAINING_SET, Split
from bench.execution.tasks import Task
from bench.models.array_learner import ArrayLearner
from bench.models.base import Learner
from bench.models.linear.learner import LinearLearner
from bench.search.evaluator import Evaluator

REFERENCE_LEARNER = LinearLearner(BEST_LINEAR)
SELECTION_STEPS = 20
# An ensemble has this many replicas in all, per inner fold.
REPLICAS_PER_FOLD = 2
# Selection fits noise as this many parameters would, for each doubling of the candidates.
_SELECTION_BIAS = 2.5
# On few rows either side can win by chance, so the weight moves over a lead of several of these.
_EVIDENCE_SCALE = 10
# Discard a refit whose training error exceeds this multiple of the member's out-of-fold error.
_MAX_REFIT_ERROR_RATIO = 1.1
# Candidates with a higher multiple of the best error would be selected for cancelling a few rows.
_MAX_CANDIDATE_ERROR_RATIO = 1.5
_MAX_LINEAR_WEIGHT = 1 - 1 / SELECTION_STEPS
# More validation rows would not change the selection.
_MAX_SELECTION_ROWS = 50_000


@dataclass(frozen=True)
class WeightedLearner:
    learner: Learner
    inner_score: float = np.nan
    """NaN for a learner that is only fitted on the full training set."""
    weight: float = 1.0
    replicas: tuple[Learner, ...] = ()
    """Fitted on the full training set, these predict in place of `learner` unless all fail."""

    def get_folds(self, split: Split) -> tuple[int, ...]:
        """Return the folds whose fits of `learner` predict."""
        is_cross_validated = not np.isnan(self.inner_score)
        return (
            self.learner.get_prediction_folds(split) if is_cross_validated else (FULL_TRAINING_SET,)
        )


EnsembleMembers = list[WeightedLearner]


def select_greedily(residuals: np.ndarray, metric: Metric) -> np.ndarray:
    """Return weights by Caruana's selection with replacement, from (candidates, rows) residuals."""
    total, exponent = np.zeros(residuals.shape[1], residuals.dtype), LOSS_EXPONENT[metric]
    counts = np.zeros(len(residuals))
    for _ in range(SELECTION_STEPS):
        best = (np.abs(total + residuals) ** exponent).sum(axis=1, dtype=np.float64).argmin()
        total += residuals[best]
        counts[best] += 1
    return counts / SELECTION_STEPS


def compute_ensemble_weights(residuals: np.ndarray, metric: Metric) -> np.ndarray:
    """Select greedily among the candidates whose error is near the lowest."""
    errors = np.linalg.norm(residuals, LOSS_EXPONENT[metric], axis=1)
    is_eligible = errors <= _MAX_CANDIDATE_ERROR_RATIO * errors.min()
    weights = np.zeros(len(residuals))
    weights[is_eligible] = select_greedily(residuals[is_eligible], metric)
    return weights


def compute_linear_weight(
    linear_error: float, ensemble_error: float, row_count: float, candidate_count: int
) -> float:
    """Return how far to shrink towards linear regression, given the two out-of-fold errors."""
    if ensemble_error == 0:
        return 0.0
    evidence = row_count * ((linear_error / ensemble_error) ** 2 - 1)
    weight = float(expit((_SELECTION_BIAS * np.log2(candidate_count) - evidence) / _EVIDENCE_SCALE))
    return min(round(weight * SELECTION_STEPS) / SELECTION_STEPS, _MAX_LINEAR_WEIGHT)


def select_ensemble(
    evaluator: Evaluator, split: Split, trials: EnsembleMembers
) -> Task[EnsembleMembers]:
    """Select among distinct `trials`, and shrink the result towards the reference baseline."""
    linear = yield from _cross_validate_reference(evaluator, split)
    return _select_and_shrink(evaluator, split, linear, [[trial] for trial in trials], len(trials))


def select_blend(
    evaluator: Evaluator,
    split: Split,
    ensemble: EnsembleMembers,
    other_candidates: EnsembleMembers,
    trial_count: int,
) -> Task[EnsembleMembers]:
    """Select with the ensemble as one candidate, so that the blend needs no further networks."""
    linear = yield from _cross_validate_reference(evaluator, split)
    networks = [member for member in ensemble if member.learner != REFERENCE_LEARNER]
    total_weight = sum(member.weight for member in networks)
    candidates = [_scale_weights(networks, 1 / total_weight)] if networks else []
    candidates += [[member] for member in [linear, *other_candidates]]
    return _select_and_shrink(
        evaluator, split, linear, candidates, trial_count + len(other_candidates)
    )


def add_replicas(member: WeightedLearner, count: int) -> WeightedLearner:
    """Return `member` with `count` seeds to fit on all training rows.

    Those have 2 to 3% less error than the inner folds' fits, and only selected members need them.
    """
    # Trees cannot diverge. Without a check, their fits are those of the leaderboard.
    is_checked = not isinstance(member.learner, ArrayLearner)
    max_error = _MAX_REFIT_ERROR_RATIO * member.inner_score if is_checked else np.inf
    return replace(member, replicas=member.learner.create_replicas(count, max_error))


def combine_predictions(evaluator: Evaluator, split: Split, members: EnsembleMembers) -> np.ndarray:
    """Return the weighted sum of the members' out-of-fold predictions."""
    parts = [m.weight * evaluator.get_validation_predictions(split, m.learner) for m in members]
    return np.sum(parts, axis=0)


def _cross_validate_reference(evaluator: Evaluator, split: Split) -> Task[WeightedLearner]:
    evaluation = yield from evaluator.cross_validate(split, REFERENCE_LEARNER)
    return WeightedLearner(REFERENCE_LEARNER, evaluation.inner_score)


def _select_and_shrink(
    evaluator: Evaluator,
    split: Split,
    linear: WeightedLearner,
    candidates: list[EnsembleMembers],
    candidate_count: int,
) -> EnsembleMembers:
    workload, rows = evaluator.workload, split.validation_indices
    metric, sample = (
        workload.settings.metric,
        slice(None, None, -(-len(rows) // _MAX_SELECTION_ROWS)),
    )
    target, sample_weight = workload.target[rows[sample]], workload.weights[rows[sample]]
    scale = (sample_weight / sample_weight.mean()) ** (1 / LOSS_EXPONENT[metric])
    scale /= (np.ptp(target) or 1.0) if metric in METRICS_IN_TARGET_UNITS else 1.0
    residuals = np.empty((len(candidates) + 1, len(target)), np.float32)
    for index, members in enumerate([[linear], *candidates]):
        predicted = combine_predictions(evaluator, split, members)
        residuals[index] = scale * compute_residuals(metric, target, predicted[sample])

    weights = compute_ensemble_weights(residuals[1:], metric)
    errors = np.linalg.norm([residuals[0], weights @ residuals[1:]], LOSS_EXPONENT[metric], axis=1)
    effective_row_count = len(rows) * sample_weight.mean() ** 2 / np.mean(sample_weight**2)
    linear_weight = compute_linear_weight(
        float(errors[0]), float(errors[1]), effective_row_count, candidate_count
    )
    selected = [
        member
        for members, weight in zip(candidates, weights, strict=True)
        for member in _scale_weights(members, (1 - linear_weight) * weight)
    ]
    linear_weight += sum(m.weight for m in selected if m.learner == REFERENCE_LEARNER)
    selected = [member for member in selected if member.learner != REFERENCE_LEARNER]
    return [m for m in [*selected, replace(linear, weight=linear_weight)] if m.weight]


def _scale_weights(members: EnsembleMembers, factor: float) -> EnsembleMembers:
    return [replace(member, weight=factor * member.weight) for member in members]
