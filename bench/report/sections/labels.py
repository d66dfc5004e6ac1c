"""Labels, colors and messages that several sections and reports use."""

from collections.abc import Collection, Mapping

from bench.analysis.run import Analysis
from bench.config.metrics import METRICS_IN_TARGET_UNITS
from bench.config.space import Params
from bench.report.figures.style import get_color, truncate_label
from bench.utils.formatting import format_number

# Shown in place of the winner of a pairwise comparison.
NOT_SIGNIFICANT = "not significant"


def format_target_label(analysis: Analysis) -> str:
    """Return an axis label with the target's name and, if known, its unit."""
    info = analysis.results.table.info
    if not info.unit:
        return truncate_label(info.target)
    return f"{truncate_label(info.target, 20)} ({truncate_label(info.unit, 16)})"


def format_error_label(analysis: Analysis) -> str:
    """Return an axis label with the metric's name and, if it has one, its unit."""
    info = analysis.results.table.info
    if analysis.metric not in METRICS_IN_TARGET_UNITS:
        return analysis.metric.upper()
    return f"{analysis.metric.upper()} ({truncate_label(info.unit or info.target, 18)})"


def get_method_color(analysis: Analysis, method: str) -> str:
    return get_color(method, analysis.leaderboard.loc[method, "kind"])


def format_params(params: Params, include: Collection[str] | None = None) -> str:
    """Format `params` on one line, restricted to the names in `include` unless it is None."""
    return ", ".join(
        f"{name} {format_number(value, 2) if isinstance(value, float) else value}"
        for name, value in params.items()
        if include is None or name in include
    )


def describe_missing_datasets(missing: Mapping[str, str]) -> list[str]:
    """Return one message per item of `missing`, which maps a dataset's name to its error."""
    return [f"{dataset} could not be run. {reason}" for dataset, reason in missing.items()]
