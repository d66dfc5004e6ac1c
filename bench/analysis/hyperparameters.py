"""Estimate the hyperparameters' effects from a run's trials."""

from functools import partial
from typing import TypeGuard

import numpy as np
import pandas as pd

from bench.config.space import Choice, Range, Space
from bench.storage.results import Results
from bench.utils.formatting import format_interval, format_number

_BIN_COUNT = 4
# The unit is trials: the penalty shrinks the effect of a rarely sampled value towards zero.
_RIDGE_PENALTY = 2.0
_MIN_TRIALS = 20
# A value within this fraction of its range from a bound counts as near that bound.
_BOUNDARY_FRACTION = 0.15
_SUMMARY_COLUMNS = ["parameter", "is_binned", "value", "label", "trials", "failed", "won"]
_SUMMARY_COLUMNS += ["low", "error", "high"]


def score_trials(results: Results) -> pd.DataFrame:
    """Return the trials without repeats, with a column `error` by which all can be compared.

    It is infinite for a trial that failed. The splits are scaled to a common median, so that they
    can be pooled. A score at an early epoch is not comparable with a final one, and omitting only
    such trials would leave the best, so a tuner that prunes by epoch is omitted unless all do.
    """
    trials = results.trials[~results.trials["repeated"]]
    is_cut_short = (trials["state"] == "pruned") & ~_has_fold_steps(trials)
    if not (is_omitted := is_cut_short.groupby(trials["tuner"]).transform("any")).all():
        trials = trials[~is_omitted]
    errors = pd.concat(_estimate_errors(group) for _, group in trials.groupby("split"))
    medians = errors.groupby(trials["split"]).transform("median")
    errors = (errors * (medians.mean() / medians)).where(medians > 0, errors)
    return trials.assign(error=errors.fillna(np.inf))


def _has_fold_steps(trials: pd.DataFrame) -> pd.Series:
    """Return whether each trial's steps are folds, which unlike epochs are numbered from 0."""
    return trials["intermediate_values"].map(lambda values: 0 in values)


def _estimate_errors(trials: pd.DataFrame) -> pd.Series:
    """Return the inner errors of one split's `trials`, including pruned ones; NaN if they failed.

    Racing selects trials by their first folds, so it would bias any score that uses more folds for
    the trials that survive. All raced trials are thus scored on the folds that every one reached,
    times the complete trials' median ratio of their inner score to that partial score.
    """
    is_pruned, is_complete = trials["state"] == "pruned", trials["state"] == "complete"
    errors = trials["inner_score"].mask(is_pruned, trials["reported_score"]).astype(float)
    is_raced = _has_fold_steps(trials) & (is_pruned | is_complete)
    if (is_raced & is_pruned).any():
        fold_scores = trials.loc[is_raced, "intermediate_values"]
        folds = range(fold_scores.map(len).min())
        partial_scores = fold_scores.map(lambda scores: np.mean([scores[i] for i in folds]))
        ratios = trials["inner_score"] / partial_scores
        ratios = ratios[np.isfinite(ratios)]
        errors.update(partial_scores * (ratios.median() if len(ratios) else 1))
    return errors


def get_parameter_values(trials: pd.DataFrame, name: str) -> pd.Series:
    """Return the parameter's value in each trial where it is active.

    The values are converted to strings unless all of them are numbers.
    """
    values = {index: params[name] for index, params in trials["params"].items() if name in params}
    is_mixed = len({isinstance(value, int | float) for value in values.values()}) > 1
    is_text = is_mixed or any(
        isinstance(value, list | dict | bool | None) for value in values.values()
    )
    # For some estimators, 1 is a count and 1.0 a fraction.
    is_text = is_text or len(set(map(repr, values.values()))) > len(set(values.values()))
    return pd.Series({index: str(value) if is_text else value for index, value in values.items()})


def estimate_parameter_importance(trials: pd.DataFrame, space: Space) -> pd.Series:
    """Return the parameters' importances as descending fractions, or none with too few trials.

    A ridge regression fits each trial's rank in its split as a sum of one effect per parameter.
    All values of a parameter have equal weight, so that its importance does not fall once a tuner
    has converged on its best value.
    """
    binned = {
        name: _discretize_values(get_parameter_values(trials, name), dimension)
        for name, dimension in space.searched.items()
    }
    binned = {name: bins for name, bins in binned.items() if bins.nunique() > 1}
    if len(trials) < _MIN_TRIALS or len(binned) < 2:
        return pd.Series(dtype=float)
    indicators = {
        name: pd.get_dummies(bins).reindex(trials.index, fill_value=False)
        for name, bins in binned.items()
    }
    design = pd.concat(indicators, axis=1).astype(float)
    design, ranks = design - design.mean(), trials.groupby("split")["error"].rank(pct=True)
    gram = design.T.to_numpy() @ design.to_numpy() + _RIDGE_PENALTY * np.eye(design.shape[1])
    effects = pd.Series(np.linalg.solve(gram, design.T @ ranks), design.columns.get_level_values(0))
    variances = effects.groupby(level=0).var(ddof=0).sort_values(ascending=False)
    return variances / variances.sum() if variances.sum() > 1e-12 else variances[:0]


def summarize_values(trials: pd.DataFrame, space: Space) -> pd.DataFrame:
    """Return a row per value of each `parameter`, or per bin of its range if it `is_binned`.

    `error` is the median over the `trials`, and `low` and `high` are the quartiles. Each is
    infinite if it falls on a failed trial. `value` is a bin's median, `failed` a fraction of the
    trials, and `won` the number of searches whose best trial has the value.
    """
    is_best = pd.Series(trials.index.isin(_select_best_trials(trials).index), trials.index)
    records = []
    for name, dimension in space.searched.items():
        values = get_parameter_values(trials, name)
        if values.nunique() < 2:
            continue
        is_binned = _is_continuous(dimension)
        for key, group in values.groupby(_discretize_values(values, dimension)):
            errors = trials["error"][group.index].to_numpy()
            # Interpolation between a finite and an infinite error is undefined.
            quartiles = np.quantile(errors, [0.25, 0.5, 0.75], method="higher")
            bounds = (group.min(), group.max()) if is_binned else ()
            label = format_interval(partial(format_number, digits=2), *bounds) if bounds else key
            records.append(
                (
                    *(name, is_binned, group.median() if is_binned else key, str(label)),
                    *(len(group), np.isinf(errors).mean(), is_best[group.index].sum(), *quartiles),
                )
            )
    return pd.DataFrame(records, columns=_SUMMARY_COLUMNS)


def find_boundary_optima(trials: pd.DataFrame, space: Space) -> list[tuple[str, str, float]]:
    """Return (parameter, "low" or "high", bound) for each bound that most best trials are near."""
    best_trials, boundary_optima = _select_best_trials(trials), []
    for name, dimension in space.searched.items():
        values = get_parameter_values(best_trials, name)
        if len(values) < 3 or values.dtype.kind not in "if":
            continue
        low, high = space.get_bounds(name)
        if isinstance(dimension, Range):
            transform = np.log if dimension.log else np.asarray
            positions = (transform(values) - transform(low)) / (transform(high) - transform(low))
        elif len(dimension.values) > 2:
            positions = (values > low) / 2 + (values == high) / 2
        else:  # With two choices, every value is a bound.
            continue
        if np.mean(positions <= _BOUNDARY_FRACTION) >= 0.6 and low > 0:
            boundary_optima.append((name, "low", low))
        if np.mean(positions >= 1 - _BOUNDARY_FRACTION) >= 0.6:
            boundary_optima.append((name, "high", high))
    return boundary_optima


def _select_best_trials(trials: pd.DataFrame) -> pd.DataFrame:
    """Return each search's complete trial with the lowest inner score."""
    trials = trials.dropna(subset="inner_score")
    return trials.loc[trials.groupby(["tuner", "split"])["inner_score"].idxmin()]


def _is_continuous(dimension: Choice | Range) -> TypeGuard[Range]:
    return isinstance(dimension, Range) and not (
        dimension.integer and dimension.high - dimension.low < 2 * _BIN_COUNT
    )


def _discretize_values(values: pd.Series, dimension: Choice | Range) -> pd.Series:
    if not _is_continuous(dimension):
        return values
    return (values.map(dimension.to_unit) * _BIN_COUNT).clip(0, _BIN_COUNT - 1).astype(int)
