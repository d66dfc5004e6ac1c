"""The comparison of a run's tuners, which is part of the Search section."""

import math
from functools import partial

import pandas as pd

from bench.analysis import tuners
from bench.analysis.run import Analysis
from bench.analysis.statistics import TUNER_CONFIDENCE
from bench.errors import format_option
from bench.report.blocks import (
    Block,
    Cell,
    Paragraph,
    TableBlock,
    make_count_cell,
    make_number_cell,
    make_table,
)
from bench.report.figures.panels import build_figure
from bench.report.figures.search import plot_anytime_curves
from bench.report.sections.labels import NOT_SIGNIFICANT, format_error_label
from bench.utils.formatting import format_interval, format_number

_COST_LABELS: dict[tuners.Cost, str] = {
    "epochs": "Epochs trained",
    "seconds": "Training time and tuner overhead (s)",
}


def describe_tuner_differences(pairs: pd.DataFrame) -> str:
    """Return which of the pairwise tuner comparisons in `pairs` are significant."""
    significant_pairs = pairs[pairs["winner"] != "undecided"]
    if pairs.empty:
        return "There is only one tuner, so there is no comparison."
    if pairs["p"].isna().all():
        return (
            "A significance test of the tuners requires more than one test split; increase "
            f"{format_option('repeats')}."
        )
    if significant_pairs.empty:
        return "The tuners do not differ significantly; use the arena to compare many seeds."
    wins = [
        f"{pair.winner} beats {pair.second if pair.winner == pair.first else pair.first}"
        for pair in significant_pairs.itertuples()
    ]
    text = f"{'; '.join(wins)}."
    if len(significant_pairs) < len(pairs):
        text += " The other differences are not significant."
    return text


def build_tuner_comparison_blocks(analysis: Analysis, pairs: pd.DataFrame) -> list[Block]:
    """Return the anytime curves and the tables of errors, costs and pairwise differences."""
    summary, history = tuners.summarize_tuners(analysis), tuners.compute_incumbent_history(analysis)
    metric, scale = analysis.metric.upper(), summary["at_end"].min()
    common_epochs = tuners.find_common_epochs(history)
    cost_blocks: list[Block] = [
        Paragraph(
            "Costs are means per split. A pruned trial counts only the part that was trained, and "
            "a promotion only its additional epochs."
        ),
        _build_cost_table(summary),
    ]
    if summary["trials"].max() <= 1:  # A curve would be one point, which the leaderboard has.
        return cost_blocks
    curves_by_panel = {
        (x_label, f"{score_type.title()} {format_error_label(analysis)}"): (
            tuners.compute_anytime_curves(history, cost, f"{score_type}_score")
        )
        for score_type in ("inner", "outer")
        for cost, x_label in _COST_LABELS.items()
    }
    blocks: list[Block] = [
        build_figure(
            "anytime",
            "The error of each tuner's best trial so far versus epochs and time",
            "Lower and further left is better. Lines are means over the splits; a dot ends a "
            "tuner's longest search. Bands are interquartile ranges after scaling the splits to a "
            "common mean. An outer error that rises while the inner error falls indicates "
            "overfitting to the inner folds.",
            plot_anytime_curves,
            curves_by_panel,
            {_COST_LABELS["epochs"]: common_epochs} if len(summary) > 1 else {},
        )
    ]
    if len(summary) > 1:
        blocks += [
            _build_error_table(summary, metric, common_epochs, len(analysis.results.splits)),
            Paragraph(
                "The first two columns are the outer errors at the ends of the curves and at the "
                "dotted line. Epochs to match random is the median cost of reaching random "
                "search's final inner score, if most splits reach it."
            ),
        ]
    has_winner = (pairs["winner"] != "undecided").any()
    return blocks + cost_blocks + [_build_pairwise_table(pairs, metric, scale)] * int(has_winner)


def _build_error_table(
    summary: pd.DataFrame, metric: str, common_epochs: float, split_count: int
) -> TableBlock:
    def make_ranked_cells(errors: pd.Series) -> list[Cell]:
        scale = summary["at_end"].min()
        return [
            Cell(f"{format_number(error, like=scale)} (#{rank:.0f})" if rank > 0 else "n/a", error)
            for error, rank in zip(errors, errors.rank(method="min"), strict=True)
        ]

    def make_epochs_to_match_cell(epochs: float, matched_split_count: float) -> Cell:
        text = f"reached on {matched_split_count:.0f} of {split_count} splits"
        if math.isfinite(epochs):
            text = f"{epochs:,.0f}, {text}"
        return Cell("" if math.isnan(matched_split_count) else text, epochs)

    return make_table(
        {
            "Tuner": list(summary.index),
            f"Final outer {metric}": make_ranked_cells(summary["at_end"]),
            f"At {common_epochs:,.0f} epochs": make_ranked_cells(summary["at_equal_epochs"]),
            "Epochs to match random": [
                *map(make_epochs_to_match_cell, summary["to_match_random"], summary["matched"])
            ],
        }
    )


def _build_cost_table(summary: pd.DataFrame) -> TableBlock:
    def make_seconds_cells(column: str) -> list[Cell]:
        return [make_number_cell(seconds, 3, like=1) for seconds in summary[column]]

    return make_table(
        {
            "Tuner": list(summary.index),
            "Trials": [make_number_cell(count, 3) for count in summary["trials"]],
            "Duplicates": [make_number_cell(n, 3) if n else "" for n in summary["repeated"]],
            "Epochs": [*map(make_count_cell, summary["epochs"])],
            "Training (s)": make_seconds_cells("seconds"),
            "Tuner overhead (s)": make_seconds_cells("thinking_seconds"),
            "Stop reason": list(summary["stop"]),
        }
    )


def _build_pairwise_table(pairs: pd.DataFrame, metric: str, scale: float) -> TableBlock:
    rows = []
    for pair in pairs.itertuples():
        low, high = pair.mean - pair.margin, pair.mean + pair.margin
        if pair.winner != "undecided":
            outcome = pair.winner
        elif abs(pair.mean) > pair.margin:
            outcome = f"{NOT_SIGNIFICANT} after Holm's correction"
        else:
            outcome = NOT_SIGNIFICANT
        rows.append(
            [
                f"{pair.first} minus {pair.second}",
                make_number_cell(pair.mean, like=scale),
                Cell(format_interval(partial(format_number, like=scale), low, high), low),
                make_number_cell(pair.p, 3, like=1),
                outcome,
            ]
        )
    interval_title = f"{TUNER_CONFIDENCE:.0%} interval"
    return TableBlock(["Pair", f"{metric} difference", interval_title, "p (Holm)", "Winner"], rows)
