"""Rank an arena's tuners by their inner (validation) and outer (test) scores."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import get_args

import numpy as np
import pandas as pd

from bench.analysis.ranking import Ranking, compute_differences, compute_mean_ranks, rank_methods
from bench.analysis.regret import (
    MIN_UNITS_FOR_INTERVAL,
    SEARCH_KEYS,
    Cost,
    ScoreType,
    compute_confidence_band,
    compute_incumbent_history,
    compute_regret_curves,
    compute_regrets,
    compute_time_budgets,
    estimate_budget_to_match,
)
from bench.storage.arena import ArenaResults

_RANDOM_TUNERS = ("random", "kt-random")
# Optuna draws a study's first trial at random, even for a sampler that ignores its seed. Searches
# of at least this many trials are therefore compared without their first.
_MIN_TRIALS_TO_IGNORE_FIRST = 5


@dataclass(frozen=True)
class ArenaAnalysis:
    """The regrets, rankings and pairwise tests of one arena, each computed on first access."""

    results: ArenaResults

    @cached_property
    def incumbent_history(self) -> pd.DataFrame:
        """The cumulative costs and the incumbent's scores after each trial, as in curves.csv."""
        return compute_incumbent_history(self.results)

    @cached_property
    def tuners(self) -> list[str]:
        """The names of the tuners that have results."""
        names_with_results = set(self.incumbent_history["tuner"].unique())
        return [name for name in self.results.info.tuners if name in names_with_results]

    @cached_property
    def tasks(self) -> list[str]:
        return list(self.incumbent_history["task"].unique())

    @property
    def random_tuner(self) -> str | None:
        """The name of the tuner that serves as the random-search baseline, if there is one."""
        return next((name for name in _RANDOM_TUNERS if name in self.tuners), None)

    @property
    def table_count(self) -> int:
        return len({_get_table_name(task) for task in self.tasks})

    @cached_property
    def is_repeated(self) -> pd.Series:
        """By search: whether an earlier seed of its tuner and task had the same trials."""

        def join_params(params: pd.Series) -> str:
            return "".join(params.tolist()[len(params) >= _MIN_TRIALS_TO_IGNORE_FIRST :])

        trials = self.results.trials.sort_values("number", kind="stable")
        sequences = trials.groupby(SEARCH_KEYS)["params"].agg(join_params)
        is_repeated = sequences.reset_index().duplicated(["task", "tuner", "params"])
        return is_repeated.set_axis(sequences.index)

    @cached_property
    def score_types(self) -> list[ScoreType]:
        """The score types for which at least one trial has a score."""
        return [name for name in get_args(ScoreType) if self.incumbent_history[name].notna().any()]

    @cached_property
    def regret_curves(self) -> dict[tuple[ScoreType, Cost], pd.DataFrame]:
        """The result of `compute_regret_curves` for each score type and cost."""
        curves = {}
        for score_type in self.score_types:
            regrets = compute_regrets(self.results, self.incumbent_history, score_type)
            for cost in get_args(Cost):
                search_curves = compute_regret_curves(
                    self.incumbent_history, regrets, self.budget_fractions[cost]
                )
                curves[score_type, cost] = search_curves.dropna()
        return curves

    @cached_property
    def budget_fractions(self) -> pd.DataFrame:
        """The cumulative costs after each trial, as fractions of random search's expected costs."""
        info, history = self.results.info, self.incumbent_history
        epochs = {task.name: task.mean_epochs * info.settings.trials for task in info.tasks}
        seconds = compute_time_budgets(self.results)
        budgets = {
            "trial": info.settings.trials,
            "epochs": history["task"].map(epochs),
            "seconds": history["task"].map(seconds.clip(lower=1e-9)),
        }
        return pd.DataFrame({cost: history[cost] / budget for cost, budget in budgets.items()})

    @cached_property
    def mean_total_costs(self) -> pd.DataFrame:
        """By tuner, the mean of `budget_fractions` at the end of a search."""
        searches = self.budget_fractions.groupby([self.incumbent_history[k] for k in SEARCH_KEYS])
        return searches.last().groupby("tuner").mean()

    def get_final_regrets(self, score_type: ScoreType, cost: Cost = "epochs") -> pd.DataFrame:
        """Return the regrets at the budget: a row per task and seed, and a column per tuner."""
        regrets = self.regret_curves[score_type, cost][1]
        return regrets.unstack("tuner").reindex(columns=self.tuners)

    def compute_mean_regrets(self, score_type: ScoreType, cost: Cost = "epochs") -> pd.Series:
        """Return each tuner's regret at the budget, with equal weights for the tasks."""
        return self.get_final_regrets(score_type, cost).groupby("task").mean().mean()

    def compute_mean_curves(self, score_type: ScoreType, cost: Cost) -> dict[str, pd.DataFrame]:
        """Return the result of `compute_confidence_band` for each tuner."""
        search_counts = (~self.is_repeated).groupby(["tuner", "task"]).sum()
        return {
            str(tuner): compute_confidence_band(curves, search_counts[tuner])
            for tuner, curves in self.regret_curves[score_type, cost].groupby("tuner")
        }

    @cached_property
    def rankings(self) -> dict[ScoreType, Ranking]:
        """By score type, the ranking on these tables. Its unit is one seed on one task."""
        return {
            name: self._rank_searches(self.get_final_regrets(name)) for name in self.score_types
        }

    @cached_property
    def across_table_rankings(self) -> dict[ScoreType, Ranking]:
        """By score type, the ranking for tables like these. Its unit is the table."""
        return {name: _rank_tables(self.get_final_regrets(name)) for name in self.score_types}

    @cached_property
    def task_rankings(self) -> dict[str, dict[ScoreType, Ranking]]:
        """The ranking across seeds, by task and score type."""
        rankings: dict[str, dict[ScoreType, Ranking]] = {task: {} for task in self.tasks}
        for score_type in self.score_types:
            for task, regrets in self.get_final_regrets(score_type).groupby("task"):
                ranking = self._rank_searches(regrets.dropna(axis=1, how="all"))
                rankings[str(task)][score_type] = ranking
        return rankings

    @cached_property
    def summary_table(self) -> pd.DataFrame:
        """A table with one row per tuner, best first.

        `mean_rank` and `regret` use the inner score, and the `outer_` columns the outer score.
        `to_match_epochs` is the fraction of random search's epochs needed to reach its inner
        score, with the interval in `_low` and `_high`. `to_match_trial` and `to_match_seconds`
        are analogous.
        """
        table = pd.DataFrame(index=pd.Index(self.tuners, name="tuner"))
        table["seeds"] = self.incumbent_history.groupby("tuner")["seed"].nunique()
        table["repeated_searches"] = self.is_repeated.groupby("tuner").sum()
        for score_type, prefix in (("inner", ""), ("outer", "outer_")):
            table[[f"{prefix}mean_rank", f"{prefix}regret"]] = np.nan
            if score_type in self.score_types:
                table[f"{prefix}mean_rank"] = self.rankings[score_type].mean_ranks
                table[f"{prefix}regret"] = self.compute_mean_regrets(score_type)
        for cost in get_args(Cost):
            columns = [f"to_match_{cost}{suffix}" for suffix in ("", "_low", "_high")]
            table[columns] = [self._estimate_cost_to_match(tuner, cost) for tuner in self.tuners]
        durations = self.results.trials.groupby(SEARCH_KEYS)[["seconds", "thinking_seconds"]].sum()
        table = table.join(durations.groupby("tuner").mean())
        return table.loc[self.rankings["inner"].mean_ranks.index].rename_axis("tuner")

    @cached_property
    def pairs(self) -> pd.DataFrame:
        """The columns of `build_pair_table`, `across_tables_p` and `across_tables_winner`."""
        across_tables = build_pair_table(self.across_table_rankings)[["p", "winner"]]
        return build_pair_table(self.rankings).join(across_tables.add_prefix("across_tables_"))

    @cached_property
    def parallelism(self) -> pd.DataFrame | None:
        """The table that `Arena.parallelism` documents."""
        results = self.results
        if results.single_worker_trials is None:
            return None
        info = results.info.model_copy(update={"workers": 1})
        single = ArenaAnalysis(ArenaResults(info, results.single_worker_trials, results.references))
        speedups = single._compute_durations() / self._compute_durations()
        table = speedups.groupby("tuner").mean().to_frame("speedup").loc[self.summary_table.index]
        for prefix, arena in (("single_worker_", single), ("", self)):
            ranking = arena._rank_searches(arena.get_final_regrets("inner", "seconds"))
            table[f"{prefix}regret"] = arena.compute_mean_regrets("inner", "seconds")
            table[f"{prefix}beats"] = [ranking.list_beaten_methods(name) for name in table.index]
        return table

    def _compute_durations(self) -> pd.Series:
        """Return the mean duration of a search, by task and tuner."""
        durations = self.incumbent_history.groupby(SEARCH_KEYS)["seconds"].last()
        return durations.groupby(["task", "tuner"]).mean()

    def _rank_searches(self, regrets: pd.DataFrame) -> Ranking:
        """Test on the distinct searches alone. Tied mean ranks are ordered by regret."""
        is_repeated = self.is_repeated.unstack("tuner", fill_value=False)
        ranking = rank_methods(regrets.mask(is_repeated.loc[regrets.index, regrets.columns]))
        tuners = regrets.groupby("task").mean().mean().sort_values(kind="stable").index
        return replace(ranking, mean_ranks=compute_mean_ranks(tuners, compute_differences(regrets)))

    def _estimate_cost_to_match(self, tuner: str, cost: Cost) -> tuple[float, float, float]:
        """Return the budget fraction at which `tuner` matches random search, and its interval."""
        if self.random_tuner in (None, tuner):
            return np.nan, np.nan, np.nan
        curves = self.regret_curves["inner", cost].xs(tuner, level="tuner")
        random_regrets = self.regret_curves["inner", "trial"].xs(self.random_tuner, level="tuner")[
            1
        ]
        common_index = curves.index.intersection(random_regrets.index)
        for name in (tuner, self.random_tuner):
            is_repeated = self.is_repeated.xs(name, level="tuner")
            common_index = common_index.difference(is_repeated.index[is_repeated])
        if common_index.empty:
            return np.nan, np.nan, np.nan
        task_count = common_index.get_level_values("task").nunique()
        unit = "task" if task_count >= MIN_UNITS_FOR_INTERVAL else "seed"
        estimate, low, high = estimate_budget_to_match(
            curves.loc[common_index].groupby(unit).mean(),
            random_regrets.loc[common_index].groupby(unit).mean(),
        )
        # Random search's measured time also includes its overhead.
        scale = self.mean_total_costs.at[self.random_tuner, cost] if cost == "seconds" else 1
        return estimate / scale, low / scale, high / scale


def build_pair_table(rankings: dict[ScoreType, Ranking]) -> pd.DataFrame:
    """Return all pairwise tests, with the columns `a`, `b`, `on` (score type), `p` and `winner`."""
    pairs = [ranking.pairs.assign(on=score_type) for score_type, ranking in rankings.items()]
    return pd.concat(pairs, ignore_index=True)[["a", "b", "on", "p", "winner"]]


def _get_table_name(task: str) -> str:
    """Several custom models on one table are the tasks `table/model`."""
    return task.partition("/")[0]


def _rank_tables(regrets: pd.DataFrame) -> Ranking:
    tables = regrets.index.get_level_values("task").map(_get_table_name)
    # Compare each pair on its common seeds, because a mean over fewer seeds is more skewed.
    differences = {
        pair: deltas.groupby(tables).mean() for pair, deltas in compute_differences(regrets).items()
    }
    return rank_methods(regrets.groupby(tables).mean(), differences)
