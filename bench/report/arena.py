"""Write an arena's reports, arena.json and curves.csv."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from bench.analysis.arena import ArenaAnalysis, build_pair_table
from bench.analysis.ranking import ALPHA, Ranking
from bench.analysis.regret import SEARCH_KEYS, WORST_REGRET, Cost, ScoreType
from bench.config.flags import format_flag
from bench.errors import use_option_formatter
from bench.report.arena_verdict import (
    TUNER_SELECTION_RULE,
    describe_parallelism,
    format_arena_verdict,
    format_budget_fraction,
    recommend_tuner,
)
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
    make_count_cell,
    make_number_cell,
    make_optional_cell,
    make_table,
)
from bench.report.figures.panels import build_figure
from bench.report.figures.ranks import plot_critical_differences, plot_regret_curves
from bench.report.render import write_document
from bench.report.sections.labels import NOT_SIGNIFICANT, describe_missing_datasets
from bench.storage.database import FORMAT
from bench.utils.csv_output import write_csv
from bench.utils.files import format_json, write_text
from bench.utils.formatting import format_count, format_duration

_SCORE_LABELS: dict[ScoreType, str] = {"inner": "Validation error", "outer": "Test error"}
_COST_LABELS: dict[Cost, str] = {
    "trial": "Trials / budget",
    "epochs": "Epochs / budget",
    "seconds": "Time with tuner overhead / budget",
}
_SIMULATED_TIME_LABEL = "Simulated time / budget"


# As in a run's files, options are spelled as flags regardless of the calling interface.
@use_option_formatter(format_flag)
def write_arena(arena: ArenaAnalysis, output_directory: Path) -> None:
    """Write curves.csv, arena.json and the reports."""
    write_csv(arena.incumbent_history, output_directory / "curves.csv")
    write_text(output_directory / "arena.json", format_json(_build_summary(arena)))
    subtitle = (
        f"{format_count(len(arena.tuners), 'tuner')} on {format_count(len(arena.tasks), 'task')}, "
        f"with a budget of {format_count(arena.results.info.settings.trials, 'trial')}"
    )
    if workers := arena.results.info.workers:
        subtitle += f" on {format_count(workers, 'simulated worker')}"
    sections = [
        _build_verdict_section(arena),
        _build_parallelism_section(arena),
        _build_regret_section(arena),
        _build_significance_section(arena),
        _build_provenance_section(arena),
    ]
    write_document(Document("Arena", subtitle, [*filter(None, sections)]), output_directory)


def list_failure_messages(arena: ArenaAnalysis) -> list[str]:
    """Return the messages on missing tables, and on failed and repeated searches."""
    info, trials = arena.results.info, arena.results.trials
    messages = [*describe_missing_datasets(info.missing), *info.failures]
    has_result = arena.incumbent_history.groupby(SEARCH_KEYS)["inner"].last().notna()
    for tuner, row in arena.summary_table.iterrows():
        searches = has_result.xs(tuner, level="tuner")
        if not searches.all():
            causes = trials.loc[(trials["tuner"] == tuner) & (trials["cause"] != ""), "cause"]
            messages.append(
                f"{tuner} completed no trial in {(~searches).sum():,} of its {len(searches):,} "
                "searches, which have the worst regret."
                + (f" The most frequent cause: {causes.mode()[0]}." if len(causes) else "")
            )
        if count := int(row["repeated_searches"]):
            messages.append(
                f"{tuner} repeated an earlier seed's configurations in {count:,} of its "
                f"{len(searches):,} searches. The tests count each distinct search once."
            )
    return messages


def build_tuner_table(arena: ArenaAnalysis) -> TableBlock:
    """Return each tuner's rank, regret and cost to match random search, best tuner first."""
    rows = [
        [
            row.Index,
            make_count_cell(row.seeds),
            make_optional_cell(row.mean_rank, 3, like=1),
            make_optional_cell(row.regret, 4, like=1),
            make_optional_cell(row.outer_mean_rank, 3, like=1),
            make_optional_cell(row.outer_regret, 4, like=1),
            _make_cost_to_match_cell(arena, row.Index, "epochs"),
            _make_cost_to_match_cell(arena, row.Index, "seconds"),
        ]
        for row in arena.summary_table.itertuples()
    ]
    test_regret_title = "Test regret"
    header = ["Tuner", "Seeds", "Rank", "Regret", "Test rank", test_regret_title]
    header += ["Epochs to match random", "Time to match random"]
    return _make_table(
        header,
        rows,
        highlighted_row=recommend_tuner(arena),
        report_only_columns=[test_regret_title],
    )


def _make_table(header: list[str], rows: Sequence[Sequence[Any]], **kwargs: Any) -> TableBlock:
    """Return a table without its empty columns."""
    return make_table(dict(zip(header, zip(*rows, strict=True), strict=True)), **kwargs)


def _build_summary(arena: ArenaAnalysis) -> dict[str, Any]:
    info, parallelism = arena.results.info, arena.parallelism
    tuners = arena.summary_table.rename_axis("name").reset_index()
    return {
        "format": FORMAT,
        "verdict": format_arena_verdict(arena),
        "recommended": recommend_tuner(arena),
        "tasks": arena.tasks,
        "tuners": tuners.to_dict("records"),
        "unit": "seed",
        "workers": info.workers,
        "parallelism": None
        if parallelism is None
        else parallelism.reset_index().to_dict("records"),
        "friedman_p": {
            score_type: ranking.friedman_p for score_type, ranking in arena.rankings.items()
        },
        "pairs": arena.pairs.to_dict("records"),
        "task_pairs": {
            task: build_pair_table(rankings).to_dict("records")
            for task, rankings in arena.task_rankings.items()
        },
        "missing": info.missing,
        "absences": info.failures,
        "trained": info.trained,
        "settings": info.settings,
        "versions": info.versions,
    }


def _build_verdict_section(arena: ArenaAnalysis) -> Section:
    rankings_by_title = {
        _SCORE_LABELS[score_type]: ranking for score_type, ranking in arena.rankings.items()
    }
    blocks: list[Block] = [
        Verdict(format_arena_verdict(arena)),
        build_tuner_table(arena),
        Paragraph(
            "Regret is 0 at the best and 1 at the median of a reference sample of configurations "
            "on each task and split. It is negative below that best, and at most "
            f"{WORST_REGRET:g}. Ranks and regrets are measured at equal epochs, so longer trials "
            "have no advantage. The cost to match random is the fraction of random search's cost "
            "that a tuner needs to reach the same validation error, with a 95% confidence "
            f"interval. {TUNER_SELECTION_RULE}"
        ),
        BulletList(list_failure_messages(arena)),
    ]
    if len(arena.tuners) > 1:
        blocks.append(
            build_figure(
                "ranks",
                "Critical-difference diagram of the tuners' mean ranks",
                "A gray bar connects tuners with no significant difference on these tables.",
                plot_critical_differences,
                rankings_by_title,
                {},
            )
        )
    return Section("Verdict", blocks)


def _build_parallelism_section(arena: ArenaAnalysis) -> Section | None:
    if (table := arena.parallelism) is None:
        return None
    workers = f"{arena.results.info.workers} workers"
    header = ["Tuner", "Speedup", "Regret, 1 worker", f"Regret, {workers}"]
    header += ["Beats, 1 worker", f"Beats, {workers}"]
    rows = [
        [
            row.Index,
            Cell(f"{row.speedup:.1f}×", row.speedup),
            make_optional_cell(row.single_worker_regret, 4, like=1),
            make_optional_cell(row.regret, 4, like=1),
            ", ".join(row.single_worker_beats),
            ", ".join(row.beats),
        ]
        for row in table.itertuples()
    ]
    description = (
        f"{describe_parallelism(arena)} Each search ran on one worker and on {workers}. Speedup is "
        "the ratio of its durations; it can exceed the workers if a tuner then tries cheaper "
        "configurations. Regret and the significant wins are on validation error, at the "
        "simulated time that random search needs on that many workers."
    )
    blocks: list[Block] = [
        Paragraph(description.strip()),
        _make_table(header, rows),
    ]
    return Section("Parallel workers", blocks)


def _build_regret_section(arena: ArenaAnalysis) -> Section:
    labels = _COST_LABELS | (
        {"seconds": _SIMULATED_TIME_LABEL} if arena.results.info.workers else {}
    )
    curves_by_panel = {
        (f"Regret in {_SCORE_LABELS[score_type].lower()}", labels[cost]): (
            _get_plotted_curves(arena, score_type, cost)
        )
        for score_type, cost in arena.regret_curves
    }
    rows = [
        [
            row.Index,
            _make_cost_to_match_cell(arena, row.Index, "trial"),
            make_optional_cell(row.seconds, 3, like=1),
            make_optional_cell(row.thinking_seconds, 3, like=1),
        ]
        for row in arena.summary_table.itertuples()
    ]
    figure = build_figure(
        "regret",
        "Mean regret of each tuner's best trial so far versus trials, epochs and time",
        "Lower and further left is better. The best trial is selected by validation error. Bands "
        "are pointwise 95% confidence intervals over the seeds. The budget is the expected cost of "
        "random trials; the table of tuners has the regrets at 1 on the axis of epochs.",
        plot_regret_curves,
        curves_by_panel,
    )
    header = ["Tuner", "Trials to match random", "Training per search (s)", "Tuner overhead (s)"]
    return Section("Regret versus cost", [figure, _make_table(header, rows)])


def _get_plotted_curves(
    arena: ArenaAnalysis, score_type: ScoreType, cost: Cost
) -> dict[str, pd.DataFrame]:
    """Return each tuner's mean curve, up to the budget or to its mean cost if that is higher."""
    curves = arena.compute_mean_curves(score_type, cost)
    max_costs = (1.02 * arena.mean_total_costs[cost]).clip(lower=1)
    return {
        tuner: curves[tuner].loc[: max_costs[tuner]]
        for tuner in arena.summary_table.index
        if tuner in curves
    }


def _build_significance_section(arena: ArenaAnalysis) -> Section | None:
    """Return None if no pair differs significantly, which the verdict already says."""
    scopes = {
        "Pairs on these tables": arena.rankings,
        "Pairs for tables like them": arena.across_table_rankings,
    }
    blocks: list[Block] = [
        Collapsible(title, [_build_pairwise_table(rankings)])
        for title, rankings in scopes.items()
        if _has_significant_pair(rankings)
    ]
    task_rankings = arena.task_rankings.values()
    if len(arena.tasks) > 1 and (blocks or any(map(_has_significant_pair, task_rankings))):
        blocks.append(Collapsible("Results per task", [_build_task_table(arena)]))
    description = (
        "Each pair of tuners is compared with Wilcoxon's signed-rank test and Holm's correction, "
        f"at a significance level of {ALPHA:.1%} each for validation and test error. On these "
        "tables, the unit is one seed on one task. For tables like them, it is the table. "
        "arena.json has all pairs."
    )
    return Section("Significance tests", [Paragraph(description), *blocks]) if blocks else None


def _has_significant_pair(rankings: Mapping[ScoreType, Ranking]) -> bool:
    return any(ranking.pairs["winner"].count() for ranking in rankings.values())


def _build_pairwise_table(rankings: dict[ScoreType, Ranking]) -> TableBlock:
    """Return the pairs that differ significantly on either error."""
    rows = []
    for (first, second), tests in build_pair_table(rankings).groupby(["a", "b"], sort=False):
        row: list[Cell | str] = [f"{first} and {second}"]
        for test in tests.fillna({"winner": NOT_SIGNIFICANT}).itertuples():
            row += [test.winner, make_number_cell(test.p, 2)]
        if tests["winner"].count():
            rows.append(row)
    header = ["Pair"]
    for score_type in rankings:
        header += [f"Better {_SCORE_LABELS[score_type].lower()}", "p (Holm)"]
    return TableBlock(header, rows)


def _build_task_table(arena: ArenaAnalysis) -> TableBlock:
    row_counts = {task.name: task.rows for task in arena.results.info.tasks}
    rows = []
    for task, rankings in arena.task_rankings.items():
        row: list[Cell | str] = [
            task,
            make_count_cell(count) if (count := row_counts[task]) else "",
        ]
        for score_type in arena.score_types:
            if (ranking := rankings.get(score_type)) is None:
                row += ["", ""]
            else:
                significant_count = ranking.pairs["winner"].count()
                text = f"{significant_count} of {len(ranking.pairs)}" if significant_count else ""
                row += [ranking.mean_ranks.index[0], Cell(text, significant_count)]
        rows.append(row)
    header = ["Task", "Rows"]
    for score_type in arena.score_types:
        label = _SCORE_LABELS[score_type].lower()
        header += [f"Best by {label}", f"Significant pairs, {label}"]
    return _make_table(header, rows)


def _build_provenance_section(arena: ArenaAnalysis) -> Section:
    info, trials = arena.results.info, arena.results.trials
    configuration_count = len(trials.drop_duplicates(["task", "split", "params"]))
    properties = {
        "Search space": info.space,
        "Splits": f"{trials['split'].nunique()} outer, each with {info.settings.folds} inner folds",
        "Trials": f"{len(trials):,}, of {configuration_count:,} distinct configurations",
        "Latest invocation": (
            f"{format_duration(info.seconds)}, with "
            f"{format_count(info.trained, 'new configuration')}"
        ),
        "Versions": ", ".join(f"{name} {version}" for name, version in info.versions.items()),
        "Machine": info.machine,
    }
    if info.is_merged:
        del properties["Latest invocation"]
    blocks: list[Block] = [
        CodeBlock("sh", info.command)
        if info.command
        else Paragraph("This arena was created with the Python API."),
        TableBlock(["Property", "Value"], list(properties.items())),
    ]
    if notes := [f"{task.name}: {note}" for task in info.tasks for note in task.notes]:
        blocks.append(Collapsible("Data loading notes", [BulletList(notes)]))
    return Section("Reproducibility", blocks)


def _make_cost_to_match_cell(arena: ArenaAnalysis, tuner: str, cost: Cost) -> Cell:
    """Return the fraction of random search's `cost` at which `tuner` matches its result."""
    columns = [f"to_match_{cost}{suffix}" for suffix in ("", "_low", "_high")]
    fraction, low, high = arena.summary_table.loc[tuner, columns]
    if not math.isfinite(low):
        return Cell("" if math.isnan(fraction) else format_budget_fraction(fraction), fraction)
    interval = f"{format_budget_fraction(low)} to {format_budget_fraction(high)}"
    return Cell(f"{format_budget_fraction(fraction)} ({interval})", fraction)
