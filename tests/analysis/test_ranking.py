import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from bench.analysis.ranking import compute_min_unit_count, rank_methods
from bench.analysis.regret import BUDGET_GRID, estimate_budget_to_match
from bench.analysis.statistics import apply_holm_correction


def make_losses(seed, unit_count, shifts):
    rng = np.random.default_rng(seed)
    values = (
        rng.normal(size=(unit_count, len(shifts))) + 5 * rng.normal(size=(unit_count, 1)) + shifts
    )
    return pd.DataFrame(values, columns=[*"abcde"][: len(shifts)])


@given(st.integers(0, 1000), st.integers(3, 30))
def test_p_values_and_ranks_match_scipy(seed, unit_count):
    losses = make_losses(seed, unit_count, [0, 1, 2])
    ranking = rank_methods(losses)
    raw_p_values = [stats.wilcoxon(losses[a], losses[b]).pvalue for a, b in ("ab", "ac", "bc")]
    np.testing.assert_allclose(ranking.pairs["p"], apply_holm_correction(np.array(raw_p_values)))
    assert ranking.friedman_p == pytest.approx(stats.friedmanchisquare(*losses.to_numpy().T).pvalue)
    assert ranking.mean_ranks.sort_index().tolist() == pytest.approx(
        stats.rankdata(losses, axis=1).mean(0)
    )


def test_lower_loss_wins_and_tied_methods_form_cliques():
    ranking = rank_methods(make_losses(0, 30, [9, 0, 9, 0]))
    assert list(ranking.pairs["winner"]) == ["b", None, "d", "b", None, "d"]
    assert [set(clique) for clique in ranking.find_cliques()] == [{"b", "d"}, {"a", "c"}]


@pytest.mark.parametrize("method_count", [2, 3, 5])
def test_min_unit_count_is_the_threshold_for_significance(method_count):
    def has_significant_pair(unit_count):
        return (
            rank_methods(make_losses(0, unit_count, 100 * np.arange(method_count)))
            .pairs["winner"]
            .notna()
            .any()
        )

    assert has_significant_pair(compute_min_unit_count(method_count))
    assert not has_significant_pair(compute_min_unit_count(method_count) - 1)


def test_budget_to_match_is_where_the_mean_curve_reaches_the_target():
    scales = np.random.default_rng(0).lognormal(0, 0.2, (40, 2))
    curves = pd.DataFrame(scales[:, :1] / (3 * BUDGET_GRID), columns=BUDGET_GRID)
    fraction, low, high = estimate_budget_to_match(curves, pd.Series(scales[:, 1]))
    assert 0.27 < low < 1 / 3 < high < 0.4
    assert fraction == pytest.approx(scales[:, 0].mean() / scales[:, 1].mean() / 3, rel=0.03)
    assert estimate_budget_to_match(curves + 9, pd.Series(scales[:, 1])) == (np.inf,) * 3


@pytest.mark.parametrize("seed", range(4))
def test_p_value_with_ties_equals_the_permutation_test(seed):
    differences = np.random.default_rng(seed).choice([-2, -1, 1, 1, 2, 3], 8)
    ranking = rank_methods(pd.DataFrame({"a": differences, "b": 0}))
    expected = stats.wilcoxon(differences, method=stats.PermutationMethod()).pvalue
    assert ranking.pairs.at[0, "p"] == pytest.approx(expected)
