"""The normalized regret of an arena's searches, as a function of their cost."""

import heapq
from typing import Literal

import numpy as np
import pandas as pd
from scipy import stats

from bench.analysis.incumbents import track_incumbents
from bench.storage.arena import ArenaResults

ScoreType = Literal["inner", "outer"]
Cost = Literal["trial", "epochs", "seconds"]

SEARCH_KEYS = ["task", "tuner", "seed"]
# The regret curves are evaluated at these fractions of the budget.
BUDGET_GRID = np.unique(np.append(np.geomspace(0.02, 200, 400), 1))
_TASK_SPLIT_KEYS = ["task", "split"]
_RESAMPLE_COUNT = 1000
_SCHEDULE_COUNT = 100
MIN_UNITS_FOR_INTERVAL = 5
# The regret of a search that has no complete trial.
WORST_REGRET = 2.0


def compute_incumbent_history(results: ArenaResults) -> pd.DataFrame:
    """Return each search's cumulative costs and incumbent's scores after each of its trials."""
    trials = results.trials
    history = track_incumbents(trials, [*SEARCH_KEYS, "split"])
    history.insert(4, "trial", trials.groupby(SEARCH_KEYS).cumcount() + 1)
    if results.info.workers:
        history["seconds"] = trials["end_time"]
    return history.rename(columns={"inner_score": "inner", "outer_score": "outer"})


def compute_regrets(
    results: ArenaResults, history: pd.DataFrame, score_type: ScoreType
) -> pd.Series:
    """Return the regret of each row of `history`.

    It is 0 at the best configuration of the split's reference sample, and 1 at its median. Above
    1, a regret r becomes 2 - 1/r, so that one nearly diverged trial cannot dominate a mean.
    """
    scores = results.references.groupby(_TASK_SPLIT_KEYS)[f"{score_type}_score"]
    row_keys = pd.MultiIndex.from_frame(history[_TASK_SPLIT_KEYS])
    anchors = scores.agg(["min", "median", "max"]).reindex(row_keys).set_axis(history.index)
    best = anchors["min"].fillna(0)
    # If the median ties with the best score, the worst sets the scale, or else the best itself.
    scale = anchors["median"].where(anchors["median"] > best, anchors["max"]) - best
    scale = scale.where(scale > 0, best.abs()).replace(0, 1)
    regrets = (history[score_type] - best) / scale
    regrets = regrets.where(regrets <= 1, WORST_REGRET - 1 / regrets)
    has_scores = history[score_type].notna().groupby(history["task"]).transform("any")
    return regrets.fillna(WORST_REGRET).where(has_scores | (score_type == "inner"))


def compute_time_budgets(results: ArenaResults) -> pd.Series:
    """Return, by task, the mean duration of a search of random configurations."""
    trial_count, worker_count = results.info.settings.trials, results.info.workers
    references = results.references.groupby("task")
    if not worker_count:
        return trial_count * references["seconds"].mean()

    def simulate_searches(durations: pd.Series) -> float:
        rng, end_times = np.random.default_rng(0), []
        for _ in range(_SCHEDULE_COUNT):
            idle_times = [0.0] * min(worker_count, trial_count)
            for duration in rng.choice(durations, trial_count).tolist():
                heapq.heapreplace(idle_times, idle_times[0] + duration)
            end_times.append(max(idle_times))
        return float(np.mean(end_times))

    return references["simulated_seconds"].agg(simulate_searches)


def compute_regret_curves(
    history: pd.DataFrame, regrets: pd.Series, budget_fractions: pd.Series
) -> pd.DataFrame:
    """Return one row per search, with its regret at each value of `BUDGET_GRID`.

    Until its first trial ends, a search has the larger of 1 and that trial's regret.
    """
    values, costs, curves = regrets.to_numpy(), budget_fractions.to_numpy(), {}
    for search_key, row_indices in history.groupby(SEARCH_KEYS, sort=False).indices.items():
        finished_counts = np.searchsorted(costs[row_indices], BUDGET_GRID * (1 + 1e-9), "right")
        initial_regret = np.maximum(values[row_indices[0]], 1)
        curves[search_key] = np.append(initial_regret, values[row_indices])[finished_counts]
    index = pd.MultiIndex.from_tuples(curves, names=SEARCH_KEYS)
    return pd.DataFrame(np.array([*curves.values()]), index, BUDGET_GRID)


def compute_confidence_band(curves: pd.DataFrame, search_counts: pd.Series) -> pd.DataFrame:
    """Return the `mean` over tasks of one tuner's `curves`, and its 95% interval `low` to `high`.

    The interval is pointwise and covers the variation between seeds on these tasks. It is NaN
    if that is unknown. `search_counts` has the number of distinct searches on each task.
    """
    by_task = curves.groupby("task")
    mean, counts = by_task.mean().mean(), search_counts[by_task.size().index]
    standard_error = by_task.var().div(counts, axis=0).sum(skipna=False) ** 0.5 / len(counts)
    half_width = stats.t.ppf(0.975, (counts - 1).sum()) * standard_error
    return pd.DataFrame({"mean": mean, "low": mean - half_width, "high": mean + half_width})


def estimate_budget_to_match(
    curves: pd.DataFrame, target_regrets: pd.Series
) -> tuple[float, float, float]:
    """Return the budget fraction at which the mean curve reaches the mean of `target_regrets`.

    Both arguments have one row per independent unit. The result is the estimate and the bounds of
    its 95% bootstrap interval. A value is infinite if the target is never reached.
    """
    unit_count = len(target_regrets)
    probabilities = np.ones(unit_count) / unit_count
    draw_counts = np.random.default_rng(0).multinomial(unit_count, probabilities, _RESAMPLE_COUNT)
    weights = np.vstack([np.ones(unit_count), draw_counts])
    thresholds = (weights @ target_regrets.to_numpy())[:, None] + 1e-12
    is_reached = weights @ curves.to_numpy() <= thresholds
    fractions = np.where(is_reached.any(axis=1), BUDGET_GRID[is_reached.argmax(axis=1)], np.inf)
    if unit_count < MIN_UNITS_FOR_INTERVAL:
        return float(fractions[0]), np.nan, np.nan
    low, high = np.quantile(fractions[1:], [0.025, 0.975], method="nearest")
    return float(fractions[0]), float(low), float(high)
