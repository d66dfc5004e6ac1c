"""A finished arena, as the Python API returns it."""

import json
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from bench.analysis.arena import ArenaAnalysis
from bench.report.arena_verdict import format_arena_verdict


@dataclass(frozen=True)
class Arena:
    """A finished arena, as `arena` and `open_arena` return it.

    Attributes:
        directory: The output directory.
        analysis: The stored results and their statistics. Its interface is internal.
    """

    directory: Path
    analysis: ArenaAnalysis

    @property
    def verdict(self) -> str:
        """The conclusion as text: which tuners rank best, and whether that is significant."""
        return format_arena_verdict(self.analysis)

    @property
    def tuners(self) -> pd.DataFrame:
        """One row per tuner, best first: ranks, regrets, and the budget to match random search."""
        return self.analysis.summary_table

    @property
    def pairs(self) -> pd.DataFrame:
        """The pairwise tests: tuners `a` and `b`, and `on` (the inner or the outer score).

        `p` and `winner` apply to these tables, and `across_tables_p` and `across_tables_winner` to
        tables like them.
        """
        return self.analysis.pairs

    @property
    def parallelism(self) -> pd.DataFrame | None:
        """One row per tuner, or None unless several `workers` were simulated.

        `speedup` is a search's duration on one worker over that on all. `regret` is the validation
        regret at equal simulated time, and `beats` lists the tuners that are then significantly
        worse. `single_worker_regret` and `single_worker_beats` are the same on one worker.
        """
        return self.analysis.parallelism

    @property
    def curves(self) -> pd.DataFrame:
        """The cumulative cost and the best trial's scores after each trial, as in curves.csv."""
        return self.analysis.incumbent_history

    @property
    def trials(self) -> pd.DataFrame:
        """One row per trial, with its parameters, state, scores, cost and `intermediate_values`."""
        trials = self.analysis.results.trials
        return trials.assign(params=trials["params"].map(json.loads))

    def __repr__(self) -> str:
        return f"<Arena in {self.directory}: {self.verdict}>"
