"""Compare a run's tuners by their errors and costs."""

from collections.abc import Sequence
from itertools import combinations
from typing import Literal

import numpy as np
import pandas as pd

from bench.analysis.incumbents import track_incumbents
from bench.analysis.run import Analysis
from bench.analysis.statistics import TUNER_CONFIDENCE, apply_holm_correction, run_corrected_t_test
from bench.config.names import FINAL_SPLIT

Cost = Literal["epochs", "seconds"]
_MAX_CURVE_POINTS = 200
_SEARCH_KEYS = ["tuner", "split"]


def compute_incumbent_history(analysis: Analysis) -> pd.DataFrame:
    """Return each outer search's cumulative costs and incumbent's scores after each trial."""
    trials = analysis.results.trials
    trials = trials[(trials["split"] != FINAL_SPLIT) & trials["tuner"].isin(analysis.method_names)]
    return track_incumbents(trials, _SEARCH_KEYS)


def compute_anytime_curves(
    history: pd.DataFrame, cost: Cost, score_column: str
) -> dict[str, pd.DataFrame]:
    """Return each tuner's `mean` score and quartiles (`low`, `high`) over splits, by cost.

    A curve starts once every split has an incumbent. A search that has ended keeps its last score,
    so a curve ends at the tuner's final mean. For the quartiles, the splits are scaled to a common
    mean; otherwise these would only show that some folds are harder than others.
    """
    curves = {}
    for tuner, tuner_history in history.dropna().groupby("tuner", sort=False):
        scores = align_steps(
            [search.set_index(cost)[score_column] for _, search in tuner_history.groupby("split")]
        )
        values = scores.to_numpy()
        scales = values.mean(axis=0) / (values.mean() or 1)
        low, high = np.quantile(values / np.where(scales > 0, scales, 1), [0.25, 0.75], axis=1)
        columns = {"mean": values.mean(axis=1), "low": low, "high": high}
        curves[str(tuner)] = pd.DataFrame(columns, scores.index)
    return curves


def align_steps(step_functions: Sequence[pd.Series]) -> pd.DataFrame:
    """Return a column per function, at the costs at which any changes and all are defined.

    Each function is indexed by ascending cost. Above `_MAX_CURVE_POINTS` the costs are thinned.
    """
    costs = np.unique(np.concatenate([steps.index for steps in step_functions]))
    costs = costs[costs >= max(steps.index[0] for steps in step_functions)]
    costs = costs[np.unique(np.linspace(0, len(costs) - 1, _MAX_CURVE_POINTS).round().astype(int))]
    columns = [
        steps.to_numpy()[steps.index.searchsorted(costs, "right") - 1] for steps in step_functions
    ]
    return pd.DataFrame(np.transpose(columns), costs)


def find_common_epochs(history: pd.DataFrame) -> float:
    """Return the largest number of epochs that lies on every tuner's anytime curve."""
    return float(history.groupby("tuner")["epochs"].max().min())


def summarize_tuners(analysis: Analysis) -> pd.DataFrame:
    """Return one row per tuner, with means over the outer splits.

    `at_end` is the final outer error, and `at_equal_epochs` the outer error after
    `find_common_epochs`. `to_match_random` is the median number of epochs needed to reach
    random search's final inner score: infinite if most splits never reach it, and NaN without
    random search. `matched` counts the splits that reach it.
    """
    history, searches = compute_incumbent_history(analysis), analysis.results.searches
    searches = searches[searches["split"] != FINAL_SPLIT].groupby("tuner")
    final = history.groupby(_SEARCH_KEYS).last()
    truncated = history[history["epochs"] <= find_common_epochs(history)]
    truncated_scores = truncated.groupby(_SEARCH_KEYS)["outer_score"].last().reindex(final.index)
    table = searches[["trials", "repeated", "epochs", "seconds", "thinking_seconds"]].mean()
    table["stop"] = searches["stop"].agg(lambda reasons: ", ".join(reasons.unique()))
    table["at_end"] = final["outer_score"].groupby("tuner").mean()
    table["at_equal_epochs"] = truncated_scores.groupby("tuner").mean(skipna=False)
    table["to_match_random"] = table["matched"] = np.nan
    search_names = analysis.get_method_names("search")
    for name in search_names:
        if name.rpartition("/")[2] == "random":
            random_scores = history["split"].map(final.loc[name, "inner_score"])
            epochs = history["epochs"].where(history["inner_score"] <= random_scores, np.inf)
            epochs_to_match = epochs.groupby([history["tuner"], history["split"]]).min()
            table["to_match_random"] = epochs_to_match.groupby("tuner").median()
            table["matched"] = np.isfinite(epochs_to_match).groupby("tuner").sum()
    return table.loc[search_names]


def compare_tuner_pairs(analysis: Analysis) -> pd.DataFrame:
    """Return a corrected t-test for each pair of tuners that searched the same model.

    `mean` is the error of `first` minus that of `second`, and `margin` its interval's half-width.
    `p` is Holm-corrected, and `winner` is "undecided" if the difference is not significant.
    """
    errors, splits = analysis.fold_errors[analysis.metric], analysis.results.splits
    test_train_ratio = splits["test_rows"].mean() / splits["train_rows"].mean()
    records = [
        {"first": a, "second": b}
        | vars(run_corrected_t_test((errors[a] - errors[b]).to_numpy(), test_train_ratio))
        for a, b in combinations(analysis.get_method_names("search"), 2)
        if analysis.results.get_custom_model_name(a) == analysis.results.get_custom_model_name(b)
    ]
    pairs = pd.DataFrame(records, columns=["first", "second", "mean", "margin", "p"])
    pairs["p"] = apply_holm_correction(pairs["p"].to_numpy(float))
    better_tuners = pairs["first"].where(pairs["mean"] < 0, pairs["second"])
    return pairs.assign(winner=better_tuners.where(pairs["p"] < 1 - TUNER_CONFIDENCE, "undecided"))
