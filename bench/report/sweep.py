"""Write the report and the data files of a sweep."""

from collections.abc import Sequence
from itertools import combinations
from pathlib import Path

import pandas as pd

from bench.analysis.statistics import CONFIDENCE, Gain
from bench.config.flags import format_flag
from bench.config.metrics import CONSTANT_BASELINE
from bench.config.names import BEST_LINEAR, LEAST_SQUARES
from bench.config.space import Params, Space
from bench.config.space_files import format_toml
from bench.errors import format_option, use_option_formatter
from bench.report.blocks import (
    Block,
    BulletList,
    Cell,
    CodeBlock,
    Collapsible,
    Document,
    Paragraph,
    Section,
    TableBlock,
    Verdict,
    make_gain_cell,
    make_gain_interval_cell,
    make_number_cell,
    make_percent_cell,
    make_table,
)
from bench.report.figures.panels import build_figure
from bench.report.figures.sweep import plot_heat_maps, plot_learning_curves, plot_value_errors
from bench.report.render import render_html_fragment, write_document
from bench.report.verdict import format_error_comparison
from bench.storage.sweep import SweepResults
from bench.utils.csv_output import write_csv
from bench.utils.formatting import format_count, format_list, format_number, format_percent

_MAX_HEAT_MAPS = 6
_LINEAR_INTERVAL_TITLE = f"Its {CONFIDENCE:.0%} interval"


@use_option_formatter(format_flag)
def write_sweep(results: SweepResults, output_directory: Path) -> None:
    """Write sweep.csv, values.csv, curves.csv and the reports."""
    tables = {"sweep": results.combinations, "values": results.values, "curves": results.curves}
    for stem, table in tables.items():
        write_csv(table, output_directory / f"{stem}.csv")
    write_document(build_sweep_document(results), output_directory)


def render_sweep_html(results: SweepResults) -> str:
    """Return the verdict and the table of values as an HTML fragment."""
    verdict, notes = Verdict(format_sweep_verdict(results)), BulletList(list_sweep_notes(results))
    return render_html_fragment([verdict, build_value_table(results), notes])


def format_sweep_verdict(results: SweepResults) -> str:
    """Return which parameters matter, and how the best combination compares with the reference."""
    info, values = results.info, results.values
    if (values["diverged"] == 1).all():
        return "Every fit diverged. Lower learning_rate, or scale the features and the target."
    sentences = []
    if info.leaks:
        sentences.append(
            f"These scores are optimistic: {format_list(list(info.leaks))} almost exactly "
            f"{'determines' if len(info.leaks) == 1 else 'determine'} {info.target}. Run again "
            f"with {format_option('drop', list(info.leaks))}."
        )
    return " ".join([*sentences, _describe_effects(results), _describe_best(results)])


def _describe_effects(results: SweepResults) -> str:
    values = results.values
    if values["gain_low"].isna().all():
        return "The test data has too few independent rows or groups for a significance test."
    errors = values.groupby("parameter", sort=False)[results.info.metric]
    names = list((errors.max() / errors.min()).sort_values(ascending=False, kind="stable").index)
    significant_names = set(values.loc[values["call"] != "undecided", "parameter"])
    if not (effective := [name for name in names if name in significant_names]):
        return f"No value of {format_list(names)} changes the error significantly."
    order = ", largest effect first" if len(effective) > 1 else ""
    text = f"The error depends on {format_list(effective)}{order}."
    if others := [name for name in names if name not in significant_names]:
        text += f" The effect of {format_list(others)} is not significant."
    return text


def _describe_best(results: SweepResults) -> str:
    info, table = results.info, results.combinations
    best, names = table.loc[info.best_index], _list_parameters(results)
    if not info.is_grid:  # The first combination is the base configuration.
        names = [name for name in names if best[name] != table.at[0, name]][:1]
    description = ", ".join(f"{name} {table.at[info.best_index, name]}" for name in names)
    subject = f"The best combination ({description or 'the base configuration'})"
    error, linear_error = best[info.metric], info.baseline_errors[BEST_LINEAR]
    if not (linear_error and info.baseline_errors[LEAST_SQUARES]):
        metric = info.metric.upper()
        return f"{subject} has {metric} {format_number(error)}, but a linear model fits exactly."
    gain = Gain(*best[["linear_gain", "linear_gain_low", "linear_gain_high"]])
    predicate = format_error_comparison(gain, info.metric, error, linear_error, "linear regression")
    return f"{subject} {predicate}."


def list_sweep_notes(results: SweepResults) -> list[str]:
    """Return the notes that a reader needs to interpret the table of values."""
    info, metric = results.info, results.info.metric.upper()
    errors = {name: format_number(error) for name, error in info.baseline_errors.items()}
    constant = CONSTANT_BASELINE[info.metric]
    notes = [
        f"Linear regression ({BEST_LINEAR}) has {metric} {errors[BEST_LINEAR]}, ordinary least "
        f"squares {errors[LEAST_SQUARES]} and the {constant} {errors[constant]}.",
        "Gain is the reduction in error from the parameter's reference value.",
    ]
    if info.is_grid and len(_list_parameters(results)) > 1:
        notes.append("Each row is a mean over the values of the other parameters.")
    if fraction := results.combinations["diverged"].mean():
        notes.append(
            f"{format_percent(fraction)} of the fits diverged. Each is scored as the worst fit on "
            f"its fold, or as the {constant} if that is worse."
        )
    return notes


def build_value_table(results: SweepResults) -> TableBlock:
    values = results.values
    gains = values[["gain", "gain_low", "gain_high"]].mask(values["is_reference"])
    columns: dict[str, Sequence[Cell | str]] = {
        "Parameter": list(values["parameter"]),
        "Value": list(values["value"]),
        **_make_error_columns(results, values),
        "Gain": [*map(make_gain_cell, gains["gain"])],
        f"{CONFIDENCE:.0%} interval": [
            *map(make_gain_interval_cell, gains["gain_low"], gains["gain_high"])
        ],
        "Result": list(values["call"].mask(values["is_reference"], "reference")),
        **_make_linear_gain_columns(results, values),
    }
    return make_table(columns, report_only_columns=[_LINEAR_INTERVAL_TITLE])


def _make_error_columns(results: SweepResults, rows: pd.DataFrame) -> dict[str, list[Cell]]:
    errors = rows[results.info.metric]
    return {
        results.info.metric.upper(): [make_number_cell(e, like=errors.min()) for e in errors],
        "Diverged": [*map(make_percent_cell, rows["diverged"])],
    }


def _make_linear_gain_columns(results: SweepResults, rows: pd.DataFrame) -> dict[str, list[Cell]]:
    if not results.info.baseline_errors[LEAST_SQUARES]:  # Beside an exact fit they say nothing.
        return {}
    return {
        f"Gain over {BEST_LINEAR}": [*map(make_gain_cell, rows["linear_gain"])],
        _LINEAR_INTERVAL_TITLE: [
            *map(make_gain_interval_cell, rows["linear_gain_low"], rows["linear_gain_high"])
        ],
    }


def _list_parameters(results: SweepResults) -> list[str]:
    return list(results.values["parameter"].unique())


def build_sweep_document(results: SweepResults) -> Document:
    info = results.info
    linear_error = info.baseline_errors[BEST_LINEAR]
    effect_blocks: list[Block] = [
        Verdict(format_sweep_verdict(results)),
        Paragraph(
            f"Each combination was trained on the same {format_count(info.fold_count, 'fold')} "
            f"with {format_count(info.seed_count, 'seed')}, and scored on held-out rows. A gain is "
            "significant only if its interval excludes zero; otherwise it is undecided. The best "
            "combination was selected on these rows, so its score is optimistic."
        ),
        build_value_table(results),
        BulletList(list_sweep_notes(results)),
        build_figure(
            "values",
            f"The {info.metric.upper()} of each value, beside that of linear regression",
            f"Each bar is the {CONFIDENCE:.0%} interval of a value's difference from the reference "
            "value, which has no bar. Triangles mark values outside the axis range.",
            plot_value_errors,
            results.values,
            info.metric,
            linear_error,
        ),
    ]
    sections = [
        Section("Effects", effect_blocks),
        Section("Interactions", _build_heat_map_blocks(results)),
        Section("Learning curves", _build_curve_blocks(results)),
        Section("Configurations", _build_configuration_blocks(results)),
    ]
    subtitle = f"Predicting {info.target}, on {info.row_count:,} rows"
    return Document(f"Sweep of {info.dataset}", subtitle, sections)


def _build_heat_map_blocks(results: SweepResults) -> list[Block]:
    info, pairs = results.info, list(combinations(_list_parameters(results), 2))
    if not (info.is_grid and pairs):
        return []
    grids = []
    for pair in pairs[:_MAX_HEAT_MAPS]:
        # Heat maps have the parameter with more values on their vertical axis, which can grow.
        rows, columns = sorted(pair, key=lambda name: -results.combinations[name].nunique())
        grids.append(
            results.combinations.pivot_table(info.metric, rows, columns, "mean", sort=False)
        )
    linear_error = info.baseline_errors[BEST_LINEAR]
    center = f"linear regression's {format_number(linear_error)}" if linear_error else "the median"
    caption = f"Each cell is the mean {info.metric.upper()}: blue below {center}, and red above it."
    if len(pairs) > len(grids):
        caption += f" The first {len(grids)} of {len(pairs)} pairs are shown."
    alt_text = "Heat maps of the error for each pair of parameters"
    return [build_figure("heat-map", alt_text, caption, plot_heat_maps, grids, linear_error)]


def _build_curve_blocks(results: SweepResults) -> list[Block]:
    if results.curves.empty:
        return []
    errors, metric = results.info.baseline_errors, results.info.metric
    return [
        build_figure(
            "curves",
            "Training and validation error by epoch, for each value of each parameter",
            "Solid lines are the validation error and dashed lines the training error, as means "
            "over the folds for one seed, with the other parameters at their reference values. The "
            "horizontal line is linear regression. A validation error that rises while the "
            "training error falls indicates overfitting. A curve ends where a fit diverges.",
            plot_learning_curves,
            results.curves,
            metric,
            errors[BEST_LINEAR],
            errors[CONSTANT_BASELINE[metric]],
        )
    ]


def _build_configuration_blocks(results: SweepResults) -> list[Block]:
    info, rows = results.info, results.combinations.sort_values(results.info.metric, kind="stable")
    columns: dict[str, Sequence[Cell | str]] = {
        **{name: [*map(str, rows[name])] for name in _list_parameters(results)},
        **_make_error_columns(results, rows),
        **_make_linear_gain_columns(results, rows),
    }
    return [
        Paragraph(f"The best combination, as a file for {format_option('recipes')}:"),
        _make_toml_block(info.best),
        Collapsible(f"All {len(rows):,} combinations", [make_table(columns)]),
        Collapsible("Base configuration", [_make_toml_block(info.base)]),
        Collapsible("Notes on the data", [BulletList(info.notes)]),
        Collapsible("Command", [CodeBlock("sh", info.command)] if info.command else []),
    ]


def _make_toml_block(params: Params) -> CodeBlock:
    return CodeBlock("toml", format_toml(Space(name="", fixed=params)))
