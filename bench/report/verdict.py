"""Format a run's verdict and the notes that accompany it."""

import math

from bench.analysis.comparison import Comparison
from bench.analysis.influence import DominantRow, find_dominant_row, find_influential_row
from bench.analysis.recommendation import MIN_GAIN, TIE_TOLERANCE
from bench.analysis.run import Analysis
from bench.analysis.statistics import CONFIDENCE, Gain
from bench.config.metrics import LOSS_EXPONENT
from bench.config.names import BLEND, ENSEMBLE, LEAST_SQUARES
from bench.data.table import Table
from bench.errors import format_option
from bench.utils.formatting import (
    format_gain,
    format_interval,
    format_list,
    format_number,
    format_percent,
)

_LINEAR_BASELINES = (LEAST_SQUARES, "ridge", "lasso", "log_linear")


def format_verdict(analysis: Analysis) -> str:
    """Return the recommendation, with any differing error for unseen values and any failures."""
    recommended, unseen_score = analysis.recommended, analysis.results.info.unseen_value_score
    text = _format_recommendation(analysis, recommended, analysis.leaks)
    if unseen_score is not None:
        text += (
            f" Its {analysis.metric.upper()} of {format_number(analysis.get_error(recommended))} "
            f"applies to values of {unseen_score.column} that occur in the training data. For "
            f"unseen values it is {format_number(unseen_score.error)}, versus "
            f"{format_number(analysis.get_error(analysis.constant_baseline))} for the "
            f"{analysis.constant_baseline}; "
            f"set {format_option('group_by', unseen_score.column)} to tune for unseen values."
        )
    if failed := list(analysis.results.info.failures):
        text += (
            f" {format_list(failed)} failed and {'has' if len(failed) == 1 else 'have'} no score."
        )
    return text


def list_notes(analysis: Analysis) -> list[str]:
    """Return the notes that a reader needs to interpret the leaderboard."""
    info, recommended = analysis.results.info, analysis.recommended
    notes = [_describe_reference(analysis, recommended)]
    notes += [
        f"{method} failed and has no score: {reason}." for method, reason in info.failures.items()
    ]
    if info.budget_fraction < 1:
        notes.append(
            f"The time limit stopped every search at {format_percent(info.budget_fraction)} of "
            "its budget (at least one trial). Repeat the command to resume the run."
        )
    if analysis.results.has_model_file and info.exported != recommended:
        notes.append(
            f"model.keras contains {info.exported}, not the recommended {recommended}; "
            "the predict and export commands support both."
        )
    return notes


def _format_recommendation(
    comparison: Comparison, recommended: str, leaking_columns: list[str]
) -> str:
    """Return which method to use and why, or a warning if the scores are unreliable."""
    if leaking_columns:
        return _format_leak_warning(comparison, recommended, leaking_columns)
    if outlier := find_dominant_row(comparison, comparison.best_method):
        return _format_outlier_warning(comparison, recommended, outlier)
    display_name = _get_display_name(comparison, recommended)
    if comparison.is_exact(recommended):
        return f"Use {display_name}: it fits exactly, so no method can beat it."
    if not comparison.has_intervals:
        lowest_error = format_number(comparison.get_error(comparison.best_method))
        return (
            f"Use {display_name}: {_explain_recommendation(comparison, recommended)} "
            f"({comparison.metric.upper()} {lowest_error}), but the test data has too few "
            "independent rows, groups or time periods for a significance test."
        )
    if recommended == comparison.constant_baseline:
        return (
            "Nothing was learned that these rows can confirm: no method predicts "
            f"{comparison.results.table.info.target} better than a constant with a significant "
            f"gain of at least {MIN_GAIN:.0%}, so use the {recommended}."
        )
    return _format_recommendation_with_gains(comparison, recommended)


def _format_recommendation_with_gains(comparison: Comparison, recommended: str) -> str:
    opening = (
        f"Use {_get_display_name(comparison, recommended)}: "
        f"{_explain_recommendation(comparison, recommended)}"
    )
    if recommended == comparison.reference:
        compared_method = (
            ENSEMBLE if ENSEMBLE in comparison.method_names else comparison.best_method
        )
        sentences = [f"{opening}."]
        if compared_method != recommended:
            name = "The tuned network ensemble" if compared_method == ENSEMBLE else compared_method
            predicate = _format_comparison_with_reference(comparison, compared_method)
            sentences.append(f"{name} {predicate}.")
    else:
        compared_method = recommended
        conjunction = "and" if comparison.compute_gain(recommended).call == "better" else "although"
        predicate = _format_comparison_with_reference(comparison, recommended)
        sentences = [f"{opening}, {conjunction} it {predicate}."]
    if recommended == ENSEMBLE:
        linear_weight = comparison.results.models[ENSEMBLE].linear_weight
        if linear_weight >= 0.5:
            sentences.append(f"A linear model has {format_percent(linear_weight)} of its weight.")
    if ENSEMBLE in comparison.method_names and compared_method != ENSEMBLE:
        gain = comparison.compute_gain(recommended, ENSEMBLE)
        if gain.call == "better":
            sentences.append(
                f"It beats the tuned network ensemble by {_format_gain_with_interval(gain)}."
            )
    if influential_row := find_influential_row(comparison, compared_method):
        location = _format_row_location(comparison.results.table, influential_row.row_index)
        sentences.append(
            f"Check {location}: without it, the gain over "
            f"{_get_reference_name(comparison, compared_method)} is "
            f"{format_gain(influential_row.gain_without_row)}."
        )
    return " ".join(sentences)


def _explain_recommendation(comparison: Comparison, recommended: str) -> str:
    if recommended == comparison.best_method:
        return "it has the lowest error"
    return f"it is within {TIE_TOLERANCE:.0%} of the lowest error"


def _format_leak_warning(
    comparison: Comparison, recommended: str, leaking_columns: list[str]
) -> str:
    table = comparison.results.table
    target = table.info.target
    verb, pronoun = ("leaks", "it") if len(leaking_columns) == 1 else ("leak", "them")
    remedy = (
        f"run again with {format_option('drop', leaking_columns)}"
        if len(leaking_columns) < table.features.shape[1]
        else "this table has no usable features"
    )
    exact_fit_clause = ", which fits exactly" if comparison.is_exact(recommended) else ""
    return (
        f"{format_list(leaking_columns)} {verb} the target: {target} is almost exactly determined "
        f"by {pronoun}, so these scores are optimistic. If these values are available at "
        f"prediction time, use {_get_display_name(comparison, recommended)}{exact_fit_clause}; "
        f"otherwise, {remedy}."
    )


def _format_outlier_warning(comparison: Comparison, recommended: str, outlier: DominantRow) -> str:
    table = comparison.results.table
    loss_name = "squared" if LOSS_EXPONENT[comparison.metric] == 2 else "absolute"
    recommendation = (
        f"nothing was learned that these rows can confirm, so use the {recommended}"
        if recommended == comparison.constant_baseline
        else f"use {_get_display_name(comparison, recommended)}"
    )
    return (
        f"One row dominates these scores: {_format_row_location(table, outlier.row_index)}, where "
        f"{table.info.target} is {format_number(table.target[outlier.row_index])}, accounts for "
        f"{format_percent(outlier.loss_fraction)} of the best method's {loss_name} error. "
        "If the row is "
        f"wrong, correct it and run again. If it is valid, {recommendation}."
    )


def _describe_reference(comparison: Analysis, recommended: str) -> str:
    if comparison.reference == LEAST_SQUARES:
        return (
            "This run is from a version whose reference baseline was ordinary least squares, "
            "which can overstate the gains. A new run measures them against the best linear model."
        )
    linear_form = comparison.results.models[comparison.reference].linear_description
    definition = (
        f"Linear regression refers to {comparison.reference}, the reference baseline. On the full "
        f"training set it is {linear_form}."
    )
    if comparison.has_exact_fit:
        return f"{definition} {comparison.best_method} fits exactly, so no gains are reported."
    if recommended in (comparison.constant_baseline, LEAST_SQUARES):
        return definition
    gain = format_gain(comparison.compute_gain(recommended, LEAST_SQUARES).estimate)
    return (
        f"{definition} The gain of {recommended} over {LEAST_SQUARES} (ordinary least squares) "
        f"is {gain}."
    )


def _format_row_location(table: Table, row_index: int) -> str:
    """Return the row's index in predictions.csv and, if it differs, its number in the file."""
    if table.line_numbers is None or table.line_numbers[row_index] == row_index:
        return f"row {row_index}"
    source = "test file" if table.holdout is not None and table.holdout[row_index] else "file"
    line_number = table.line_numbers[row_index]
    return f"row {row_index} ({table.info.index_name} {line_number} of the {source})"


def _get_display_name(comparison: Comparison, method: str) -> str:
    if method == comparison.reference:
        return "linear regression"
    display_names = {
        LEAST_SQUARES: "ordinary least squares",
        ENSEMBLE: "the tuned network ensemble",
        BLEND: "the blend of networks and other models"
        if ENSEMBLE in comparison.method_names
        else "the blend of models",
        comparison.constant_baseline: f"the {comparison.constant_baseline}",
    }
    return display_names.get(method, method)


def _format_gain_with_interval(gain: Gain) -> str:
    return f"{format_percent(gain.estimate)} ({_format_confidence_interval(gain)})"


def _format_confidence_interval(gain: Gain) -> str:
    return f"{CONFIDENCE:.0%} interval {format_interval(format_gain, gain.low, gain.high)}"


def _get_reference_name(comparison: Comparison, method: str) -> str:
    """Return what to call the reference beside `method`, which may be linear regression too."""
    if method in _LINEAR_BASELINES:
        return f"the reference baseline {comparison.reference}"
    return "linear regression"


def _format_comparison_with_reference(comparison: Comparison, method: str) -> str:
    """Return the predicate of a sentence about `method`, such as "beats linear regression ..."."""
    return format_error_comparison(
        comparison.compute_gain(method),
        comparison.metric,
        comparison.get_error(method),
        comparison.get_error(comparison.reference),
        _get_reference_name(comparison, method),
    )


def format_error_comparison(
    gain: Gain, metric: str, error: float, reference_error: float, reference_name: str
) -> str:
    """Return the predicate of a sentence about a method with this `error` and `gain`."""
    first, second = (format_number(value, like=error) for value in (error, reference_error))
    errors = f"with {metric.upper()} {first} versus {second}"
    if not math.isfinite(gain.low):
        return f"has a gain of {format_gain(gain.estimate)} over {reference_name}, {errors}"
    if gain.call == "better":
        return f"beats {reference_name} by {_format_gain_with_interval(gain)}, {errors}"
    relation = "is worse than" if gain.call == "worse" else "does not differ significantly from"
    return (
        f"{relation} {reference_name}, {errors} and a gain of {format_gain(gain.estimate)} "
        f"({_format_confidence_interval(gain)})"
    )
