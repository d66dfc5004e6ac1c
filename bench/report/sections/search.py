"""The Search sections: tuner comparison, hyperparameter effects and trials."""

from dataclasses import replace

import pandas as pd

from bench.analysis import hyperparameters, tuners
from bench.analysis.run import Analysis
from bench.config.names import FINAL_SPLIT
from bench.report.blocks import (
    Block,
    BulletList,
    Collapsible,
    Figure,
    Paragraph,
    Section,
    TableBlock,
    make_count_cell,
    make_number_cell,
    make_table,
)
from bench.report.figures.panels import build_figure
from bench.report.figures.search import plot_trials
from bench.report.sections.hyperparameters import build_hyperparameter_blocks
from bench.report.sections.labels import format_error_label, format_params
from bench.report.sections.tuners import build_tuner_comparison_blocks, describe_tuner_differences
from bench.utils.formatting import format_count, format_number

_MAX_TABLE_ROWS = 5
_MIN_PLOTTED_TRIALS = 20


def build_sections(analysis: Analysis) -> list[Section]:
    """Return one section for the network search and one for each tuned custom model."""
    sections = [Section("Search", _build_search_blocks(analysis.select_searches("")))]
    for number, model in enumerate(analysis.results.model_spaces, 2):
        blocks = [
            _append_figure_name_suffix(block, f"-{number}")
            for block in _build_search_blocks(analysis.select_searches(model))
        ]
        sections.append(Section(f"Search for {model}", blocks))
    return sections


def _append_figure_name_suffix(block: Block, suffix: str) -> Block:
    """Return `block` with `suffix` appended to its figures' names, which must be unique."""
    if isinstance(block, Collapsible):
        children = [_append_figure_name_suffix(child, suffix) for child in block.blocks]
        return replace(block, blocks=children)
    return replace(block, name=block.name + suffix) if isinstance(block, Figure) else block


def _build_search_blocks(analysis: Analysis) -> list[Block]:
    results, trial_budget = analysis.results, analysis.results.info.settings.trials
    if not analysis.get_method_names("search"):
        return _build_failure_blocks(results.trials)
    trials, pairs = hyperparameters.score_trials(results), tuners.compare_tuner_pairs(analysis)
    hints = [
        f"In most searches, the best trial has {name} near the {side} end of its range, "
        f"{format_number(bound)}. Extending the range may reduce the error."
        for name, side, bound in hyperparameters.find_boundary_optima(trials, results.space)
    ]
    return [
        Paragraph(
            f"{describe_tuner_differences(pairs)} All tuners had the same folds, the same search "
            f"space and a budget of {format_count(trial_budget, 'trial')}. Inner (validation) "
            "scores guide the search; outer (test) scores are from rows held out from it."
        ),
        BulletList(hints),
        Collapsible("Tuner comparison", build_tuner_comparison_blocks(analysis, pairs)),
        Collapsible("Hyperparameters", build_hyperparameter_blocks(analysis, trials)),
        Collapsible("Trials", _build_trial_blocks(analysis)),
    ]


def _build_trial_blocks(analysis: Analysis) -> list[Block]:
    trials = analysis.results.trials.query("state == 'complete' and not repeated")
    is_final = trials["split"] == FINAL_SPLIT
    best_trials = trials[is_final].nsmallest(_MAX_TABLE_ROWS, "inner_score")
    rows = [
        [
            trial.tuner,
            make_number_cell(trial.inner_score, like=best_trials["inner_score"].min()),
            make_number_cell(trial.seconds, 3, like=1),
            format_params(trial.params, analysis.results.space.searched or None),
        ]
        for trial in best_trials.itertuples()
    ]
    blocks: list[Block] = [
        Paragraph("The best trials of the final search, on the full training set:"),
        TableBlock(["Tuner", f"Inner {analysis.metric.upper()}", "Seconds", "Configuration"], rows),
    ]
    if (~is_final).sum() >= _MIN_PLOTTED_TRIALS:
        blocks.append(
            build_figure(
                "trials",
                "Each complete trial's inner error versus its training time and its outer error",
                "Each point is a complete trial, with the splits scaled to a common median; the "
                "worst 10% are omitted. In the first panel, the line is the lowest error up to "
                "each training time. In the second, a positive correlation means that the inner "
                "error predicts the outer error.",
                plot_trials,
                trials[~is_final],
                format_error_label(analysis),
            )
        )
    return blocks + _build_failure_blocks(analysis.results.trials)


def _build_failure_blocks(trials: pd.DataFrame) -> list[Block]:
    failed = trials[trials["state"].isin(["diverged", "failed"])]
    if failed.empty:
        return []
    optimizers = failed["params"].map(lambda params: str(params.get("optimizer", "")))
    counts = failed.groupby(["cause", optimizers]).size().nlargest(_MAX_TABLE_ROWS)
    causes, optimizer_names = zip(*counts.index, strict=True)
    return [
        Paragraph(
            f"{len(failed):,} of {len(trials):,} trials diverged or failed. The most frequent "
            "causes are:"
        ),
        make_table(
            {
                "Cause": causes,
                "Optimizer": optimizer_names,
                "Trials": [*map(make_count_cell, counts)],
            }
        ),
    ]
