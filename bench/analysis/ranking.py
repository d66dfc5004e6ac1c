"""Rank methods over independent units, such as tables or seeds, and test their differences."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import stats

from bench.analysis.statistics import apply_holm_correction

# The significance level per family of pairs. An arena's conclusion has two, for 5% in total.
ALPHA = 0.025
_MAX_EXACT_TEST_SIZE = 100

Differences = dict[tuple[str, str], pd.Series]
"""For each pair of methods, the first one's loss minus the second one's, by unit."""


@dataclass(frozen=True)
class Ranking:
    """The mean ranks of several methods, and the tests of their differences."""

    mean_ranks: pd.Series
    """The ranks, best first: 1 plus the fraction of common units lost to each other method."""
    unit_count: int
    """The number of units on which every method has a loss."""
    friedman_p: float
    """The p-value of Friedman's test, or NaN with fewer than three methods or two units."""
    pairs: pd.DataFrame
    """The columns are `a`, `b`, the Holm-corrected `p`, and `winner` (None if not significant)."""

    def is_significant_pair(self, first: str, second: str) -> bool:
        significant = self.pairs.dropna(subset="winner")
        return any({pair.a, pair.b} == {first, second} for pair in significant.itertuples())

    def list_beaten_methods(self, winner: str) -> list[str]:
        """Return the methods that are significantly worse than `winner`."""
        wins = self.pairs[self.pairs["winner"] == winner]
        return [pair.b if pair.a == winner else pair.a for pair in wins.itertuples()]

    def find_cliques(self) -> list[list[str]]:
        """Return the maximal groups of consecutive ranks without a significant difference."""
        names, groups, last_end = list(self.mean_ranks.index), [], 0
        for start in range(len(names)):
            end = start + 1
            while end < len(names) and not any(
                self.is_significant_pair(name, names[end]) for name in names[start:end]
            ):
                end += 1
            if end > max(last_end, start + 1):
                groups.append(names[start:end])
                last_end = end
        return groups


def compute_min_unit_count(method_count: int) -> int:
    """Return the fewest units on which a method that always wins is significantly better."""
    pair_count = max(1, method_count * (method_count - 1) // 2)
    return int(np.log2(2 * pair_count / ALPHA)) + 1


def rank_methods(losses: pd.DataFrame, differences: Differences | None = None) -> Ranking:
    """Rank methods with Friedman's test, then Wilcoxon's signed-rank test of each pair.

    Args:
        losses: A row per unit and a column per method, on a scale that is comparable between
            units. Each pair is tested on the units where both methods have a loss.
        differences: The paired differences, if known more precisely than `losses` gives them.
    """
    complete_losses = losses.dropna()
    friedman_p = _run_friedman_test(complete_losses)
    differences = differences or compute_differences(losses)
    records = [
        (a, b, *_run_signed_rank_test(deltas.dropna().to_numpy()))
        for (a, b), deltas in differences.items()
    ]
    pairs = pd.DataFrame(records, columns=["a", "b", "p", "rank_sum"])
    pairs["p"] = apply_holm_correction(pairs["p"].to_numpy(float))
    # Friedman's test ignores incomplete units, so it overrules the pairs only if there are none.
    is_overruled = len(complete_losses) == len(losses) and friedman_p >= ALPHA
    winners = [
        None if is_overruled or pair.p >= ALPHA else pair.a if pair.rank_sum < 0 else pair.b
        for pair in pairs.itertuples()
    ]
    pairs = pairs.drop(columns="rank_sum").assign(winner=pd.Series(winners, dtype=object))
    mean_ranks = compute_mean_ranks(losses.columns, differences)
    return Ranking(mean_ranks, len(complete_losses), friedman_p, pairs)


def compute_differences(losses: pd.DataFrame) -> Differences:
    return {(a, b): losses[a] - losses[b] for a, b in combinations(losses.columns, 2)}


def compute_mean_ranks(methods: pd.Index, differences: Differences) -> pd.Series:
    """Return `Ranking.mean_ranks`. Methods with equal ranks keep their order."""
    mean_ranks = pd.Series(1.0, methods)
    for (a, b), deltas in differences.items():
        lost_fraction = (1 + np.sign(deltas).mean()) / 2 if deltas.count() else 0.5
        mean_ranks[a] += lost_fraction
        mean_ranks[b] += 1 - lost_fraction
    return mean_ranks.round(12).sort_values(kind="stable")


def _run_friedman_test(losses: pd.DataFrame) -> float:
    """Return the p-value."""
    if losses.shape[1] < 3 or len(losses) < 2:
        return np.nan
    if (losses.nunique(axis=1) == 1).all():
        return 1.0
    return float(stats.friedmanchisquare(*losses.to_numpy().T).pvalue)


def _run_signed_rank_test(differences: np.ndarray) -> tuple[float, float]:
    """Return the p-value and the sum of the signed ranks."""
    differences = differences[differences != 0]
    if not len(differences):
        return 1.0, 0.0
    ranks = stats.rankdata(np.abs(differences))
    rank_sum = float(np.sign(differences) @ ranks)
    if len(ranks) > _MAX_EXACT_TEST_SIZE:
        return float(stats.wilcoxon(differences, method="asymptotic").pvalue), rank_sum
    # SciPy's exact table assumes no ties. This is the distribution of the sum of the positive
    # ranks under all sign flips, in half ranks, since a tied rank is a multiple of 0.5.
    half_ranks = np.rint(2 * ranks).astype(int)
    probabilities = np.zeros(half_ranks.sum() + 1)
    probabilities[0] = 1
    for half_rank in half_ranks:
        probabilities[half_rank:] += probabilities[:-half_rank].copy()
        probabilities /= 2
    smaller_sum = round(ranks.sum() - abs(rank_sum))
    return min(1.0, 2 * float(probabilities[: smaller_sum + 1].sum())), rank_sum
