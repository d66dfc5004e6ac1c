"""The effects of the hyperparameters on a run's trials, which are part of the Search section."""

import math

import pandas as pd

from bench.analysis import hyperparameters
from bench.analysis.run import Analysis
from bench.report.blocks import (
    Block,
    Cell,
    Paragraph,
    TableBlock,
    make_count_cell,
    make_number_cell,
    make_percent_cell,
    make_table,
)
from bench.report.figures.panels import build_figure
from bench.report.figures.search import (
    plot_error_by_value,
    plot_error_trends,
    plot_parameter_importances,
)
from bench.report.sections.labels import format_error_label
from bench.utils.formatting import format_list


def build_hyperparameter_blocks(analysis: Analysis, trials: pd.DataFrame) -> list[Block]:
    """Return the error per value of each parameter in which the scored `trials` differ."""
    space, metric = analysis.results.space, analysis.metric.upper()
    if (summary := hyperparameters.summarize_values(trials, space)).empty:
        return []
    blocks: list[Block] = [Paragraph(_describe_scores(trials))]
    if len(importances := hyperparameters.estimate_parameter_importance(trials, space)):
        blocks.append(
            build_figure(
                "hyperparameter-importance",
                "The importance of each hyperparameter",
                "A longer bar means that the parameter has a larger effect on a trial's rank, "
                "with the other parameters held fixed.",
                plot_parameter_importances,
                importances,
            )
        )
    if len(discrete := summary[~summary["is_binned"]]):
        blocks.append(
            build_figure(
                "hyperparameters",
                "The inner error for each value of the discrete hyperparameters",
                "Points are medians and bars are interquartile ranges; further left is better. "
                "Triangles mark values outside the axis range, such as failed trials.",
                plot_error_by_value,
                discrete,
                trials,
                format_error_label(analysis),
            )
        )
    if len(binned := summary[summary["is_binned"]]):
        blocks.append(
            build_figure(
                "hyperparameter-trends",
                "Each trial's inner error versus each continuous hyperparameter",
                "Each point is a trial; lower is better. The line connects the medians in the "
                "table. The worst trials are clipped to the top edge, where a cross marks one "
                "that failed.",
                plot_error_trends,
                binned,
                trials,
                space,
                metric,
            )
        )
    return [*blocks, _build_value_table(summary, metric)]


def _describe_scores(trials: pd.DataFrame) -> str:
    tuners = format_list(list(trials["tuner"].unique()))
    sentences = [
        f"These are the inner errors of {len(trials):,} trials of {tuners}, pooled over the splits."
    ]
    if failed_count := (trials["error"] == math.inf).sum():
        sentences.append(f"The {failed_count:,} that failed count as the worst.")
    if pruned_count := (trials["state"] == "pruned").sum():
        sentences.append(
            f"The {pruned_count:,} that were pruned are included. Raced trials are compared on the "
            "folds that all of them reached; a trial pruned at an epoch has its last score."
        )
    sentences.append("For a controlled comparison, use the sweep command.")
    return " ".join(sentences)


def _build_value_table(summary: pd.DataFrame, metric: str) -> TableBlock:
    scale = summary["error"].min()
    return make_table(
        {
            "Parameter": list(summary["parameter"]),
            "Value": [
                Cell(row.label, row.value if row.is_binned else None, is_text=True)
                for row in summary.itertuples()
            ],
            f"Median inner {metric}": [
                make_number_cell(error, like=scale) if error < math.inf else Cell("failed", error)
                for error in summary["error"]
            ],
            "Trials": [*map(make_count_cell, summary["trials"])],
            "Failed": [
                make_percent_cell(fraction) if summary["failed"].any() else ""
                for fraction in summary["failed"]
            ],
            "Searches won": [*map(make_count_cell, summary["won"])],
        }
    )
