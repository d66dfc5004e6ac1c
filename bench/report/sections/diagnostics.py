"""The second half of the Model section: residuals, interval coverage and feature effects."""

import numpy as np
import pandas as pd

from bench.analysis import profile
from bench.analysis.run import Analysis
from bench.config.settings import DEFAULT_INTERVAL_LEVEL
from bench.report.blocks import (
    Block,
    Cell,
    Collapsible,
    Heading,
    Paragraph,
    TableBlock,
    make_count_cell,
    make_number_cell,
    make_percent_cell,
)
from bench.report.figures.model import (
    plot_actual_versus_predicted,
    plot_feature_effects,
    plot_importances,
)
from bench.report.figures.panels import build_figure
from bench.report.inspection import format_column_value
from bench.report.sections.labels import format_error_label, format_target_label, get_method_color
from bench.utils.formatting import format_number

_MAX_IMPORTANCE_BARS = 15
_RESIDUAL_TABLE_ROW_COUNT = 8
_RESIDUAL_TABLE_FEATURE_COUNT = 4


def build_blocks(analysis: Analysis) -> list[Block]:
    return [
        *_build_residual_blocks(analysis, analysis.recommended),
        *_build_feature_blocks(analysis),
    ]


def _build_residual_blocks(analysis: Analysis, method: str) -> list[Block]:
    """Return the blocks on the residuals of `method`, or none if it fits exactly."""
    if analysis.is_exact(method):
        return []
    predictions = analysis.results.predictions.query("repeat == 0")
    colors = {name: get_method_color(analysis, name) for name in (method, analysis.reference)}
    grid = np.linspace(predictions[method].min(), predictions[method].max(), 200)
    bounds = pd.DataFrame(
        analysis.fit_calibration(method).predict_interval(grid, DEFAULT_INTERVAL_LEVEL), grid
    )
    return [
        Heading(f"Prediction errors of {method}"),
        build_figure(
            "predicted",
            f"Actual versus predicted values for {' and '.join(colors)}",
            "Each point is a held-out row; closer to the diagonal is better. The shaded area is "
            f"the {DEFAULT_INTERVAL_LEVEL:.0%} prediction interval that predict returns. "
            "Triangles mark values outside the axis range.",
            plot_actual_versus_predicted,
            predictions,
            colors,
            format_target_label(analysis),
            bounds,
        ),
        Collapsible(
            "Coverage of the prediction intervals", _build_coverage_tables(analysis, method)
        ),
        Collapsible(
            "Rows with the largest residuals",
            [
                Paragraph(
                    "Check these rows for data errors. Row is the zero-based index in the loaded "
                    "table."
                ),
                _build_largest_residuals_table(analysis, predictions, method),
            ],
        ),
    ]


def _build_coverage_tables(analysis: Analysis, method: str) -> list[Block]:
    """Return the interval coverage per prediction bin, or an empty list if it is unavailable."""
    if (coverage := analysis.compute_coverage(method)).empty:
        return []
    scale = np.std(analysis.results.table.target)
    rows = [
        [
            Cell(
                " to ".join(format_number(edge, 3, like=scale) for edge in (row.low, row.high)),
                row.low,
                is_text=True,
            ),
            make_count_cell(row.rows),
            make_number_cell(row.width, 3, like=scale),
            make_percent_cell(row.covered),
        ]
        for row in coverage.itertuples()
    ]
    return [TableBlock(["Prediction", "Rows", "Interval width", "Coverage"], rows)]


def _build_largest_residuals_table(
    analysis: Analysis, predictions: pd.DataFrame, method: str
) -> TableBlock:
    table = analysis.results.table
    residuals = analysis.residuals.loc[predictions.index, method].abs()
    residuals = residuals[residuals > analysis.error_tolerance]
    worst = predictions.loc[residuals.nlargest(_RESIDUAL_TABLE_ROW_COUNT).index]
    feature_names = profile.rank_features(analysis.results)[:_RESIDUAL_TABLE_FEATURE_COUNT]
    feature_columns = [table.features[name] for name in feature_names]
    id_columns = [] if table.ids is None else [table.ids]
    # The decimal places must show the residuals, even where they are small beside the target.
    scale = min(worst["target"].abs().max(), 100 * (worst["target"] - worst[method]).abs().min())
    rows = [
        [
            Cell(str(index), index),
            *(column[index] for column in id_columns),
            *(make_number_cell(value, like=scale) for value in (y_true, y_pred, y_true - y_pred)),
            *(
                Cell(
                    format_column_value(column[index], column, 6),
                    column[index] if column.dtype.kind == "f" else None,
                )
                for column in feature_columns
            ),
        ]
        for index, y_true, y_pred in zip(worst["row"], worst["target"], worst[method], strict=True)
    ]
    id_names = [str(column.name) for column in id_columns]
    return TableBlock(["Row", *id_names, "Actual", "Predicted", "Residual", *feature_names], rows)


def _build_feature_blocks(analysis: Analysis) -> list[Block]:
    results, method = analysis.results, analysis.results.info.explained
    importances = profile.compute_feature_importance(results)
    importances = importances[importances.abs() > analysis.error_tolerance]
    if method is None or importances.empty:
        return []
    importances, color = importances[:_MAX_IMPORTANCE_BARS], get_method_color(analysis, method)
    stds = results.importance.groupby("feature")["increase"].std()[importances.index].fillna(0)
    features = results.table.features
    truncation_note = (
        f" The {len(importances)} most important of {features.shape[1]:,} features are shown."
        if len(importances) < features.shape[1]
        else ""
    )
    blocks: list[Block] = [
        Heading(f"Feature importance and effects for {method}"),
        build_figure(
            "importance",
            "Permutation importance of the features",
            f"A longer bar means that {method} depends more on the feature: its error rises more "
            "when the feature is permuted. Error bars are the standard deviation across folds. "
            f"Correlated features share their importance.{truncation_note}",
            plot_importances,
            importances,
            f"Increase in {format_error_label(analysis)}",
            color,
            stds,
        ),
    ]
    if len(effects := results.effects[results.effects["feature"].isin(importances.index)]):
        blocks.append(
            build_figure(
                "effects",
                "The effect of each of the most important features on the prediction",
                "Each panel shows how the prediction changes with one feature among otherwise "
                "similar rows. At least 5% of the rows lie between adjacent points. A title with "
                "a count shows only the most frequent categories. The curves describe the model, "
                "not causal effects.",
                plot_feature_effects,
                effects,
                features,
                color,
                results.table.info.target,
            )
        )
    return blocks
