"""Build the report of a suite. `analyses` maps each dataset's name to its run's analysis."""

import math
from collections.abc import Mapping

from bench.analysis import suite, tuners
from bench.analysis.ranking import ALPHA, Ranking, compute_min_unit_count
from bench.analysis.run import Analysis
from bench.report.blocks import (
    Block,
    BulletList,
    Cell,
    Collapsible,
    Document,
    Paragraph,
    Section,
    TableBlock,
    Verdict,
    make_count_cell,
    make_number_cell,
    make_optional_cell,
)
from bench.report.figures.comparison import plot_relative_errors
from bench.report.figures.panels import build_figure
from bench.report.figures.ranks import plot_critical_differences
from bench.report.figures.search import plot_anytime_curves
from bench.report.sections.labels import NOT_SIGNIFICANT, describe_missing_datasets
from bench.report.sections.tuners import describe_tuner_differences
from bench.report.sections.verdict import list_key_methods
from bench.report.verdict import format_verdict
from bench.utils.formatting import format_count, format_number

# With more datasets than this, tables have a row per dataset instead of a column.
_MAX_DATASET_COLUMNS = 6


def build_suite_document(analyses: Mapping[str, Analysis], missing: Mapping[str, str]) -> Document:
    """Return the suite's report. `missing` maps each dataset that has no run to its error."""
    sections = [
        _build_overview_section(analyses, missing),
        _build_significance_section(analyses),
        _build_dataset_section(analyses),
        *_build_tuner_sections(analyses),
    ]
    return Document("Suite", format_count(len(analyses), "dataset"), sections)


def is_large_suite(analyses: Mapping[str, Analysis]) -> bool:
    """Return whether the suite has too many datasets to give each a table column."""
    return len(analyses) > _MAX_DATASET_COLUMNS


def _get_method_kinds(analyses: Mapping[str, Analysis]) -> dict[str, str]:
    return {
        method: kind
        for analysis in analyses.values()
        for method, kind in analysis.leaderboard["kind"].items()
    }


def _list_reference_methods(analyses: Mapping[str, Analysis]) -> list[str]:
    return list({analysis.reference for analysis in analyses.values()})


def _build_overview_section(
    analyses: Mapping[str, Analysis], missing: Mapping[str, str]
) -> Section:
    blocks: list[Block] = [
        Verdict(format_suite_verdict(analyses)),
        BulletList(describe_missing_datasets(missing)),
        build_method_table(analyses, key_methods_only=True),
        Paragraph(
            "Errors are relative to linear regression (the reference baseline), and are omitted "
            "where a method fits exactly. Mean is their geometric mean. Ranks are among the "
            "methods that ran on every dataset. The last column counts the datasets on which a "
            "method is better than linear regression, undecided (not significantly different) or "
            "worse. The highlighted method is recommended most often."
        ),
    ]
    relative_errors = suite.compute_relative_errors(analyses).dropna(axis=1, how="all")
    if not relative_errors.empty:
        blocks.append(
            build_figure(
                "suite",
                "Each method's error relative to linear regression, on every dataset",
                "Each marker is one method on one dataset. Markers left of the blue line have a "
                "lower error than linear regression. Relative errors are clipped at 1.6.",
                plot_relative_errors,
                relative_errors[relative_errors.index.isin(_list_key_methods(analyses))],
                _get_method_kinds(analyses),
            )
        )
    table = build_method_table(analyses)
    return Section("Overview", [*blocks, Collapsible(f"All {len(table.rows)} methods", [table])])


def _list_key_methods(analyses: Mapping[str, Analysis]) -> set[str]:
    return {method for analysis in analyses.values() for method in list_key_methods(analysis)}


def format_suite_verdict(analyses: Mapping[str, Analysis]) -> str:
    """Return the most recommended method, and how it compares with linear regression."""
    method, count = suite.find_most_recommended(analyses)
    summary = suite.summarize_methods(analyses)
    is_reference = method in _list_reference_methods(analyses)
    name = "Linear regression" if is_reference else method
    sentences = [f"{name} is recommended on {count} of {format_count(len(analyses), 'dataset')}."]
    if not is_reference:
        counts = summary.loc[method]
        sentences.append(
            f"It beats the reference baseline on {counts['better']:.0f}, does not differ "
            f"significantly on {counts['undecided']:.0f} and is worse on {counts['worse']:.0f}."
        )
    if (best_ranked := summary["rank"].idxmin()) != method:
        sentences.append(f"{best_ranked} has the best mean rank.")
    return " ".join(sentences)


def build_method_table(
    analyses: Mapping[str, Analysis], *, key_methods_only: bool = False
) -> TableBlock:
    """Return each method's relative errors, mean rank, and win and loss counts."""
    summary, references = suite.summarize_methods(analyses), _list_reference_methods(analyses)
    if key_methods_only:
        summary = summary[summary.index.isin(_list_key_methods(analyses))]
    relative_errors = suite.compute_relative_errors(analyses).loc[summary.index]
    datasets = [] if is_large_suite(analyses) else list(relative_errors.dropna(axis=1, how="all"))
    rows = [
        [
            row.Index,
            *map(_make_ratio_cell, relative_errors.loc[row.Index, datasets]),
            _make_ratio_cell(row.mean if row.rank > 0 else math.nan),
            make_optional_cell(row.rank, 2, like=1),
            Cell(
                "" if row.Index in references else f"{row.better} / {row.undecided} / {row.worse}",
                row.better - row.worse,
            ),
        ]
        for row in summary.itertuples()
    ]
    counts_title = "Wins / undecided / losses"
    return TableBlock(
        ["Method", *datasets, "Mean", "Rank", counts_title],
        rows,
        highlighted_row=suite.find_most_recommended(analyses)[0],
        linked_columns=datasets,
        report_only_columns=[counts_title] if datasets else [],
    )


def describe_ranking(group: str, ranking: Ranking) -> str:
    """Return the result of the tests across datasets for `group`: "methods" or "tuners"."""
    method_count = len(ranking.mean_ranks)
    if not has_enough_datasets(ranking):
        return (
            f"A significance test of {method_count} {group} requires at least "
            f"{compute_min_unit_count(method_count)} datasets; this suite has "
            f"{ranking.unit_count} that can be "
            "compared."
        )
    best_method, *other_methods = ranking.mean_ranks.index
    significant_count = ranking.pairs["winner"].count()
    opening = f"Across {ranking.unit_count} datasets"
    if math.isfinite(ranking.friedman_p):
        opening += f" (Friedman's p = {format_number(ranking.friedman_p, 2)})"
    if not significant_count:
        return f"{opening}, no two of the {method_count} {group} differ significantly."
    wins = ranking.pairs[ranking.pairs["winner"] == best_method]
    beaten_methods = [method for method in other_methods if method in {*wins["a"], *wins["b"]}]
    outcome = f"beats {', '.join(beaten_methods)}" if beaten_methods else "has no significant win"
    return (
        f"{opening}, the difference is significant for {significant_count} of "
        f"{format_count(len(ranking.pairs), 'pair')} of {group}. "
        f"{best_method} has the best mean rank and {outcome}."
    )


def has_enough_datasets(ranking: Ranking) -> bool:
    return ranking.unit_count >= compute_min_unit_count(len(ranking.mean_ranks))


def _build_significance_section(analyses: Mapping[str, Analysis]) -> Section:
    """Return the tests across datasets, or an empty section if there are too few for any."""
    title, rankings = "Significance tests across datasets", suite.compute_rankings(analyses)
    if not any(map(has_enough_datasets, rankings.values())):
        return Section(title, [])
    blocks: list[Block] = [
        Paragraph(
            "The methods that ran on every dataset are compared by their log relative errors, "
            "and the tuners are also compared separately. Friedman's test is followed by "
            "Wilcoxon's signed-rank test of each pair, with Holm's correction, at a significance "
            f"level of {ALPHA:.1%}. Datasets that a method fits exactly are excluded."
        )
    ]
    for group, ranking in rankings.items():
        blocks.append(Paragraph(describe_ranking(group, ranking)))
        if not has_enough_datasets(ranking) or not ranking.pairs["winner"].count():
            continue
        rows = [
            [f"{pair.a} and {pair.b}", pair.winner or NOT_SIGNIFICANT, make_number_cell(pair.p, 2)]
            for pair in ranking.pairs.itertuples()
        ]
        blocks += [
            build_figure(
                f"suite-ranks-{group}",
                f"Critical-difference diagram of the {group}' mean ranks",
                f"A gray bar connects {group} with no significant pairwise difference.",
                plot_critical_differences,
                {group.title(): ranking},
                _get_method_kinds(analyses),
            ),
            Collapsible(
                f"Pairwise comparisons of {group}",
                [TableBlock(["Pair", "Winner", "p (Holm)"], rows)],
            ),
        ]
    return Section(title, blocks)


def build_recommendation_table(analyses: Mapping[str, Analysis]) -> TableBlock:
    """Return each dataset's recommended method and that method's relative error."""
    relative_errors = suite.compute_relative_errors(analyses)
    rows = [
        [
            Cell(dataset, link=dataset),
            make_count_cell(analysis.results.table.row_count),
            analysis.recommended,
            _make_ratio_cell(relative_errors.at[analysis.recommended, dataset]),
        ]
        for dataset, analysis in analyses.items()
    ]
    return TableBlock(["Dataset", "Rows", "Recommended", "Relative error"], rows)


def list_overview_verdicts(analyses: Mapping[str, Analysis]) -> list[str]:
    """Return every dataset's verdict or, for a large suite, only those that warn of a leak."""
    if is_large_suite(analyses):
        analyses = {dataset: analysis for dataset, analysis in analyses.items() if analysis.leaks}
    return _list_verdicts(analyses)


def _list_verdicts(analyses: Mapping[str, Analysis]) -> list[str]:
    return [f"{dataset}: {format_verdict(analysis)}" for dataset, analysis in analyses.items()]


def _build_dataset_section(analyses: Mapping[str, Analysis]) -> Section:
    blocks: list[Block] = [
        build_recommendation_table(analyses),
        BulletList(list_overview_verdicts(analyses)),
    ]
    if is_large_suite(analyses):
        relative_error_table = suite.compute_relative_errors(analyses).loc[
            suite.list_common_methods(analyses)
        ]
        rows = [
            [Cell(dataset, link=dataset), *map(_make_ratio_cell, relative_error_table[dataset])]
            for dataset in analyses
        ]
        blocks += [
            Collapsible("Verdict per dataset", [BulletList(_list_verdicts(analyses))]),
            Collapsible(
                "Relative error per dataset and method",
                [TableBlock(["Dataset", *relative_error_table.index], rows)],
            ),
        ]
    return Section("Datasets", blocks)


def _build_tuner_sections(analyses: Mapping[str, Analysis]) -> list[Section]:
    """Return the section on tuners, or an empty list if there are no curves to plot."""
    curves_by_panel = {
        (
            "Epochs trained, relative to the median search",
            f"Relative {score_type} error",
        ): suite.compute_tuner_curves(analyses, f"{score_type}_score")
        for score_type in ("inner", "outer")
    }
    if not all(curves_by_panel.values()):
        return []
    figure = build_figure(
        "suite-anytime",
        "The error of each tuner's best trial so far, across all datasets",
        "Lower and further left is better. Lines are geometric means over the datasets of the "
        "error relative to linear regression. The outer errors end at the column Mean of the "
        "overview. Bands are interquartile ranges after scaling the datasets to a common mean.",
        plot_anytime_curves,
        curves_by_panel,
        {},
    )
    comparisons = [
        f"{dataset}: {describe_tuner_differences(pairs)}"
        for dataset, analysis in analyses.items()
        if ((pairs := tuners.compare_tuner_pairs(analysis))["winner"] != "undecided").any()
    ]
    details = Collapsible("Significant differences per dataset", [BulletList(comparisons)])
    return [Section("Tuners", [figure, details])]


def _make_ratio_cell(ratio: float) -> Cell:
    return make_optional_cell(ratio, like=1)
