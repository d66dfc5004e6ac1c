"""Compare methods over several datasets: relative errors, ranks, wins and significance tests."""

from collections import Counter, defaultdict
from collections.abc import Mapping

import numpy as np
import pandas as pd

from bench.analysis.ranking import Ranking, rank_methods
from bench.analysis.run import Analysis
from bench.analysis.tuners import align_steps, compute_anytime_curves, compute_incumbent_history
from bench.config.names import ENSEMBLE


def compute_relative_errors(analyses: Mapping[str, Analysis]) -> pd.DataFrame:
    """Return the errors divided by the reference's, with a row per method, a column per dataset.

    A column is NaN if any method fits that dataset exactly.
    """
    ratios = 1 - _collect_leaderboard_column(analyses, "gain")
    ratios.loc[:, [analysis.has_exact_fit for analysis in analyses.values()]] = np.nan
    is_incomplete = ratios.dropna(axis=1, how="all").isna().any(axis=1)
    sort_keys = pd.DataFrame({"incomplete": is_incomplete, "mean": _compute_geometric_mean(ratios)})
    return ratios.loc[sort_keys.sort_values(["incomplete", "mean"]).index]


def summarize_methods(analyses: Mapping[str, Analysis]) -> pd.DataFrame:
    """Return one row per method, best first.

    `mean` is the geometric mean of the relative errors, and `rank` the mean rank among the methods
    that ran on every dataset. `better`, `undecided` and `worse` count calls against the reference.
    """
    ratios = compute_relative_errors(analyses)
    calls = _collect_leaderboard_column(analyses, "call")
    counts = {call: (calls == call).sum(axis=1) for call in ("better", "undecided", "worse")}
    errors = pd.DataFrame(
        {name: analysis.leaderboard[analysis.metric] for name, analysis in analyses.items()}
    )
    columns = {"mean": _compute_geometric_mean(ratios), "rank": errors.dropna().rank().mean(axis=1)}
    return pd.DataFrame(columns | counts).loc[ratios.index]


def compute_rankings(analyses: Mapping[str, Analysis]) -> dict[str, Ranking]:
    """Return the rankings "methods" and "tuners", each if two or more ran on every dataset.

    The losses are log relative errors, so a dataset with an exact fit is excluded.
    """
    ratios = (
        compute_relative_errors(analyses)
        .dropna(axis=1, how="all")
        .loc[list_common_methods(analyses)]
    )
    losses = _compute_clipped_log(ratios).T
    tuners = {name for analysis in analyses.values() for name in analysis.results.info.tuners}
    groups = {"methods": losses, "tuners": losses.loc[:, losses.columns.isin(tuners)]}
    return {key: rank_methods(group) for key, group in groups.items() if group.shape[1] > 1}


def list_common_methods(analyses: Mapping[str, Analysis]) -> list[str]:
    """Return the names of the methods that ran on every dataset, best first."""
    return [
        method
        for method in compute_relative_errors(analyses).index
        if all(method in analysis.method_names for analysis in analyses.values())
    ]


def find_most_recommended(analyses: Mapping[str, Analysis]) -> tuple[str, int]:
    """Return the method that most datasets recommend, and their count. Ties go by mean error."""
    counts = Counter(analysis.recommended for analysis in analyses.values())
    method = max(compute_relative_errors(analyses).index, key=counts.__getitem__)
    return method, counts[method]


def compute_tuner_curves(
    analyses: Mapping[str, Analysis], score_column: str
) -> dict[str, pd.DataFrame]:
    """Return the anytime curve of each tuner that searched networks on every dataset.

    Costs are fractions of a median search's epochs. As in `summarize_methods`, `mean` is the
    geometric mean over the datasets of the error relative to the reference's. For the quartiles
    (`low`, `high`), the datasets are scaled to a common mean.
    """
    curves_by_tuner = defaultdict(list)
    comparable = [analysis for analysis in analyses.values() if not analysis.has_exact_fit]
    for analysis in comparable:
        if ENSEMBLE in analysis.method_names:
            history = compute_incumbent_history(analysis.select_searches(""))
            history["epochs"] /= history.groupby(["tuner", "split"])["epochs"].max().median()
            for tuner, curve in compute_anytime_curves(history, "epochs", score_column).items():
                curves_by_tuner[tuner].append(
                    curve["mean"] / analysis.get_error(analysis.reference)
                )
    curves = {}
    for tuner, dataset_curves in curves_by_tuner.items():
        if len(dataset_curves) == len(comparable):
            logs = _compute_clipped_log(align_steps(dataset_curves))
            centered = logs - logs.mean() + logs.mean(axis=None)
            low, high = np.quantile(centered, [0.25, 0.75], axis=1)
            curves[tuner] = np.exp(
                pd.DataFrame({"mean": logs.mean(axis=1), "low": low, "high": high})
            )
    return curves


def _collect_leaderboard_column(analyses: Mapping[str, Analysis], column: str) -> pd.DataFrame:
    return pd.DataFrame({name: analysis.leaderboard[column] for name, analysis in analyses.items()})


def _compute_geometric_mean(ratios: pd.DataFrame) -> pd.Series:
    return np.exp(_compute_clipped_log(ratios).mean(axis=1))


def _compute_clipped_log(ratios: pd.DataFrame) -> pd.DataFrame:
    return np.log(ratios.clip(lower=1e-12))
