"""Select the tuner that an arena recommends, and format its verdict."""

import math
from collections.abc import Mapping

from bench.analysis.arena import ArenaAnalysis
from bench.analysis.ranking import Ranking, compute_min_unit_count
from bench.analysis.regret import ScoreType
from bench.errors import format_option
from bench.utils.formatting import format_count, format_list, format_percent

TUNER_SELECTION_RULE = (
    "The recommendation is the best-ranked tuner or, among those not significantly worse on "
    "validation or test error, the one that matches random search in the least time."
)


def recommend_tuner(arena: ArenaAnalysis) -> str | None:
    """Apply `TUNER_SELECTION_RULE`, or return None if the best tuner has no significant win."""
    summary_table, validation_ranking = arena.summary_table, arena.rankings["inner"]
    best_tuner = summary_table.index[0]
    if not validation_ranking.list_beaten_methods(best_tuner):
        return None
    worse_tuners = {
        tuner
        for ranking in arena.rankings.values()
        for tuner in ranking.list_beaten_methods(best_tuner)
    }
    candidates = [
        tuner
        for tuner in summary_table.index
        if tuner not in worse_tuners
        and arena.random_tuner in validation_ranking.list_beaten_methods(tuner)
    ]
    return summary_table.loc[candidates, "to_match_seconds"].idxmin() if candidates else best_tuner


def format_arena_verdict(arena: ArenaAnalysis) -> str:
    """Return the recommended tuner, and the evidence on these tables and for tables like them."""
    if len(arena.tuners) == 1:
        return f"{arena.tuners[0]} is the only tuner, so there is no comparison."
    if (recommended := recommend_tuner(arena)) is None:
        sentences = [_describe_tie(arena)]
    else:
        sentences = [
            _format_recommendation(arena, recommended),
            _describe_test_results(arena, recommended),
        ]
    sentences += [_describe_conclusions(arena, recommended), describe_parallelism(arena)]
    return " ".join(filter(None, sentences))


def describe_parallelism(arena: ArenaAnalysis) -> str:
    """Return whose advantage survives several workers, or an empty string for one worker."""
    if (table := arena.parallelism) is None or len(table) == 1:
        return ""
    opponent = arena.random_tuner or table.index[-1]
    before, after = (
        table[column].map(lambda beaten: opponent in beaten)
        for column in ("single_worker_beats", "beats")
    )
    groups = {"survives": before & after, "is lost": before & ~after, "appears": ~before & after}
    changes = [
        f"{change} for {format_list(list(table.index[mask]))}"
        for change, mask in groups.items()
        if mask.any()
    ]
    comparison = f"From 1 to {arena.results.info.workers} workers, at equal simulated time,"
    if not changes:
        return f"{comparison} no tuner has a significant advantage over {opponent}."
    return f"{comparison} a significant advantage over {opponent} {'; it '.join(changes)}."


def format_budget_fraction(fraction: float) -> str:
    """Format a fraction of random search's budget as a percentage, a multiple or "never"."""
    if math.isinf(fraction):
        return "never"
    return format_percent(fraction) if fraction < 2 else f"{fraction:,.1f}×"


def _describe_tie(arena: ArenaAnalysis) -> str:
    mean_ranks = arena.rankings["inner"].mean_ranks
    leaders = list(mean_ranks.index[mean_ranks == mean_ranks.iloc[0]])
    ranking = "ranks first" if len(leaders) == 1 else "have the same mean rank"
    return (
        f"No tuner is significantly best on validation error. {format_list(leaders)} {ranking}; "
        f"increasing {format_option('seeds')} may give a significant result."
    )


def _format_recommendation(arena: ArenaAnalysis, recommended: str) -> str:
    row, ranking = arena.summary_table.loc[recommended], arena.rankings["inner"]
    beaten_tuners = ranking.list_beaten_methods(recommended)
    reason = f"it finds a lower validation error than {format_list(beaten_tuners)}"
    if arena.random_tuner in beaten_tuners and math.isfinite(
        row["to_match_epochs"] + row["to_match_epochs_low"]
    ):
        epochs, low, high, seconds = (
            format_budget_fraction(row[f"to_match_{suffix}"])
            for suffix in ("epochs", "epochs_low", "epochs_high", "seconds")
        )
        reason = (
            f"it reaches random search's result with {epochs} of the training epochs (95% "
            f"interval {low} to {high}) and in {seconds} of the "
        )
        reason += (
            "simulated time" if arena.results.info.workers else "time, including tuner overhead"
        )
    text = f"Use {recommended}: {reason}."
    tied_tuners = [
        tuner
        for tuner in arena.summary_table.index
        if tuner != recommended and not ranking.is_significant_pair(recommended, tuner)
    ]
    if tied_tuners:
        text += f" It does not differ significantly from {format_list(tied_tuners)}."
    return text


def _describe_test_results(arena: ArenaAnalysis, recommended: str) -> str:
    """Return whether the differences in validation error also hold on test data."""
    if (test_ranking := arena.rankings.get("outer")) is None:
        return "These tasks have no test scores."
    better_tuners = [
        tuner for tuner in arena.tuners if recommended in test_ranking.list_beaten_methods(tuner)
    ]
    if better_tuners:
        return f"On test error it loses to {format_list(better_tuners)}."
    if beaten_tuners := test_ranking.list_beaten_methods(recommended):
        return f"On test error it also beats {format_list(beaten_tuners)}."
    return "Its advantage is not significant on test error."


def _describe_conclusions(arena: ArenaAnalysis, recommended: str | None) -> str:
    """Return the conclusion on these tables, and that for tables like them."""
    is_single = arena.table_count == 1
    tables = "this table" if is_single else f"these {arena.table_count} tables"
    text = f"On {tables}, {_count_significant_pairs(arena.rankings)}. "
    text += f"For tables like {'it' if is_single else 'them'}, "
    if arena.table_count < (min_count := compute_min_unit_count(len(arena.tuners))):
        return f"{text}a significant result needs at least {min_count} tables."
    rankings = arena.across_table_rankings
    text += _count_significant_pairs(rankings)
    if recommended and (beaten_tuners := rankings["inner"].list_beaten_methods(recommended)):
        text += f"; {recommended} beats {format_list(beaten_tuners)} on validation error"
    return f"{text}."


def _count_significant_pairs(rankings: Mapping[ScoreType, Ranking]) -> str:
    counts = {name: ranking.pairs["winner"].count() for name, ranking in rankings.items()}
    if not any(counts.values()):
        return "no difference is significant"
    pairs = format_count(len(rankings["inner"].pairs), "pair")
    verb = "differs" if counts["inner"] == 1 else "differ"
    text = f"{counts['inner']} of {pairs} {verb} significantly on validation error"
    return f"{text} and {counts['outer']} on test error" if "outer" in counts else text
