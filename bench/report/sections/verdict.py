"""The Verdict section: the recommended method, the leaderboard and its uncertainty."""

from collections.abc import Sequence

import pandas as pd

from bench.analysis.recommendation import RECOMMENDATION_RULE
from bench.analysis.run import Analysis
from bench.analysis.statistics import CONFIDENCE
from bench.config.metrics import METRICS_IN_TARGET_UNITS
from bench.config.names import LEAST_SQUARES
from bench.report.blocks import (
    BulletList,
    Cell,
    Collapsible,
    Figure,
    Paragraph,
    Section,
    TableBlock,
    Verdict,
    make_gain_cell,
    make_gain_interval_cell,
    make_number_cell,
    make_table,
)
from bench.report.figures.comparison import plot_gains
from bench.report.figures.panels import build_figure
from bench.report.verdict import format_verdict, list_notes
from bench.utils.formatting import format_count


def build_section(analysis: Analysis) -> Section:
    metric, key_methods = analysis.metric.upper(), list_key_methods(analysis)
    method_descriptions = [
        f"{method.name}: {method.note or method.kind}." for method in analysis.results.info.methods
    ]
    gain_definition = (
        " Gain is the relative reduction in error. It is significant only if its confidence "
        "interval excludes zero; otherwise the comparison is undecided."
    )
    return Section(
        "Verdict",
        [
            Verdict(format_verdict(analysis)),
            Paragraph(
                f"{_describe_test_data(analysis)} RMSE and MAE measure the residuals in the "
                "target's units; lower is better."
                + ("" if analysis.has_exact_fit else gain_definition)
            ),
            build_leaderboard_table(analysis, key_methods),
            BulletList(list_notes(analysis)),
            *_build_gain_figures(analysis, key_methods),
            Collapsible(
                f"All {len(analysis.method_names)} methods",
                [
                    build_leaderboard_table(analysis),
                    Paragraph(
                        "R² is the fraction of the target's variance that is explained. SD is the "
                        f"standard deviation of the {metric} across the outer folds. Cost is the "
                        "training time per fold on one core; for a tuner it includes the entire "
                        "search. The linear baselines that use model selection are fitted "
                        "together, and each shows their combined cost."
                    ),
                    BulletList(method_descriptions),
                    Paragraph(
                        f"{RECOMMENDATION_RULE} This is the only selection that uses the outer "
                        "scores."
                    ),
                ],
            ),
        ],
    )


def list_key_methods(analysis: Analysis) -> list[str]:
    """Return the recommendation, the reference, and the tuners, models and recipes asked for.

    Without any of the latter, the baselines are the run's subject, so all methods are returned.
    """
    kinds, tutorials = analysis.leaderboard["kind"], analysis.results.table.info.recipes
    is_key = kinds.isin(["search", "model", "recipe"]) & ~kinds.index.isin(tutorials)
    if not is_key.any():
        return list(kinds.index)
    return list(kinds.index[is_key | kinds.index.isin([analysis.recommended, analysis.reference])])


def _build_gain_figures(analysis: Analysis, methods: list[str]) -> list[Figure]:
    if analysis.has_exact_fit:
        return []
    metric = analysis.metric.upper()
    return [
        build_figure(
            "gains",
            f"Each method's reduction in {metric} from linear regression, with its interval",
            f"Points right of the blue line have a lower error than {analysis.reference} on the "
            f"same rows. Bars are {CONFIDENCE:.0%} confidence intervals; if one crosses the line, "
            "the difference is not significant. Triangles mark values outside the axis range.",
            plot_gains,
            analysis.leaderboard.loc[methods].drop(index=analysis.reference),
            metric,
        )
    ]


def build_leaderboard_table(analysis: Analysis, methods: list[str] | None = None) -> TableBlock:
    """Return a summary of `methods`, or by default every column for every method."""
    leaderboard, reference = analysis.leaderboard, analysis.reference
    rows = leaderboard.loc[methods or leaderboard.index]
    is_exact = leaderboard.index.map(analysis.is_exact).to_numpy(bool)

    def make_error_cells(column: str, metric: str) -> list[Cell]:
        """The error of an exact fit is rounding error, so it is shown as 0."""
        scale = leaderboard.loc[~is_exact, metric].min()
        return [
            Cell("0", 0) if analysis.is_exact(str(method)) else make_number_cell(value, like=scale)
            for method, value in rows[column].items()
        ]

    metrics = [*{analysis.metric}.difference(METRICS_IN_TARGET_UNITS), *METRICS_IN_TARGET_UNITS]
    columns: dict[str, Sequence[Cell | str]] = {
        "Method": list(rows.index),
        **{metric.upper(): make_error_cells(metric, metric) for metric in metrics},
        "R²": [make_number_cell(r2, like=1) for r2 in rows["r2"]],
    }
    if methods is None and rows["spread"].notna().any():
        columns["SD"] = make_error_cells("spread", analysis.metric)
    if not analysis.has_exact_fit:
        is_reference = rows.index == reference
        gains = rows[["gain", "gain_low", "gain_high"]].mask(pd.Series(is_reference, rows.index))
        columns["Gain"] = [*map(make_gain_cell, gains["gain"])]
        columns[f"{CONFIDENCE:.0%} interval"] = [
            *map(make_gain_interval_cell, gains["gain_low"], gains["gain_high"])
        ]
        columns[f"Versus {reference}"] = list(rows["call"].mask(is_reference, ""))
    if methods is None:
        if not analysis.has_exact_fit and reference != LEAST_SQUARES:
            gains = rows["gain_over_linear"].mask(rows.index == LEAST_SQUARES)
            columns[f"Gain over {LEAST_SQUARES}"] = [*map(make_gain_cell, gains)]
        columns["Cost (s)"] = [make_number_cell(seconds, 3, like=1) for seconds in rows["seconds"]]
    return make_table(
        columns, highlighted_row=analysis.recommended, report_only_columns=["SD", "Cost (s)"]
    )


def _describe_test_data(analysis: Analysis) -> str:
    table, splits = analysis.results.table, analysis.results.splits
    first_repeat, repeat_count = splits[splits["repeat"] == 0], splits["repeat"].nunique()
    test_size = format_count(first_repeat["test_rows"].sum(), "row")
    clauses = [f"{test_size} in {format_count(len(first_repeat), 'fold')}"]
    if table.holdout is not None:
        clauses = [f"{test_size} of the test file"]
    if table.order is not None:
        clauses.append(f"each later than its training rows by {table.info.order_by}")
    if table.groups is not None:
        clauses.append(f"grouped by {table.info.group_by}")
    if table.weights is not None:
        clauses.append(f"weighted by {table.info.weight}")
    if repeat_count > 1:
        clauses.append(f"repeated {repeat_count} times")
    return f"All scores are from rows held out from training and tuning: {', '.join(clauses)}."
