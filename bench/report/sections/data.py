"""The Data section: how the table was parsed, and its statistics and distributions."""

import math

import pandas as pd

from bench.analysis import profile
from bench.analysis.run import Analysis
from bench.io.columns.numbers import is_year_column
from bench.report.blocks import (
    Block,
    BulletList,
    Cell,
    Collapsible,
    Paragraph,
    Section,
    TableBlock,
    make_count_cell,
    make_number_cell,
)
from bench.report.figures.data import (
    plot_boxplots,
    plot_correlation_matrix,
    plot_histograms,
    plot_scatter_pairs,
)
from bench.report.figures.panels import build_figure
from bench.report.inspection import describe_columns
from bench.utils.formatting import format_number

_MAX_PLOTTED_FEATURES = 15
_MAX_SCATTER_FEATURES = 3
_MAX_SAMPLE_ROWS = 50_000


def build_section(analysis: Analysis) -> Section:
    table = analysis.results.table
    info, is_missing = table.info, table.features.isna()
    frame = pd.concat([pd.Series(table.target, name=info.target), table.features], axis=1)
    statistics = profile.summarize_columns(frame.select_dtypes("number"))
    missing_value_note = (
        f"{is_missing.sum().sum():,} values are missing, in {is_missing.any(axis=1).sum():,} rows. "
        "Numeric features are imputed with the training fold's median and get a missing-value "
        "indicator. In categorical features, missing values form a separate category."
        if is_missing.any(axis=None)
        else "No values are missing."
    )
    column_rows = [
        [name, role, Cell(description, statistics["min"].get(name), is_text=True)]
        for name, role, description in describe_columns(table)
    ]
    notes = [*info.notes, missing_value_note, *info.caveats, *filter(None, [info.credit])]
    return Section(
        "Data",
        [
            BulletList(notes),
            Collapsible("Columns", [TableBlock(["Column", "Type", "Values"], column_rows)]),
            Collapsible("Summary statistics", _build_statistics_blocks(frame, statistics)),
            Collapsible(
                "Distributions and correlations", _build_figures(analysis, frame, statistics)
            ),
        ],
    )


def _build_statistics_blocks(frame: pd.DataFrame, statistics: pd.DataFrame) -> list[Block]:
    """Return the table of `statistics` for `frame`, whose first column is the target."""
    vifs = profile.compute_variance_inflation(frame.iloc[:, 1:].select_dtypes("number"))

    def make_value_cells(name: str, values: pd.Series) -> list[Cell]:
        separator = "" if is_year_column(frame[name]) else ","
        return [Cell(format_number(value).replace(",", separator), value) for value in values]

    def make_vif_cell(name: str) -> Cell:
        if name not in vifs:
            return Cell("")
        if vifs[name] == math.inf:
            return Cell("infinite", math.inf)
        return make_number_cell(vifs[name], 2, like=1)

    rows = [
        [
            name,
            *make_value_cells(name, row.iloc[:-2]),
            *map(make_count_cell, row.iloc[-2:]),
            make_vif_cell(name),
        ]
        for name, row in statistics.iterrows()
    ]
    header = ["Column", "Mean", "SD", "Min", "25%", "Median", "75%", "Max"]
    header += ["Missing", "Outliers", "VIF"]
    return [
        TableBlock(header, rows),
        Paragraph(
            "VIF, the variance inflation factor, is computed among the numeric features with an "
            "intercept. Above about 10, a feature is nearly collinear with the others, and its "
            "linear coefficient is unreliable. VIF requires more rows than features."
        ),
    ]


def _build_figures(
    analysis: Analysis, frame: pd.DataFrame, statistics: pd.DataFrame
) -> list[Block]:
    """Return the distribution and correlation plots of `frame`, which starts with the target."""
    features, target = profile.rank_features(analysis.results), frame.columns[0]
    sample = frame.iloc[:: len(frame) // _MAX_SAMPLE_ROWS + 1]
    numeric_features = [name for name in features if name in statistics.index]
    numeric_sample = sample[[target, *numeric_features[:_MAX_PLOTTED_FEATURES]]]
    truncation_note = (
        f" Only the most important of {len(features):,} features are shown."
        if len(features) > _MAX_PLOTTED_FEATURES
        else ""
    )
    blocks: list[Block] = [
        build_figure(
            "histograms",
            "Histograms of the target and the features",
            "Each panel counts rows. The target is first, followed by the features in order of "
            f"importance. Categorical features show their most frequent values.{truncation_note}",
            plot_histograms,
            frame[[target, *features[:_MAX_PLOTTED_FEATURES]]],
        ),
        build_figure(
            "box-plots",
            "Box plots of the numeric columns",
            "A box spans the interquartile range (IQR). Points more than 1.5 IQR outside it are "
            f"outliers, which are not removed.{truncation_note}",
            plot_boxplots,
            numeric_sample,
        ),
    ]
    if numeric_features:
        blocks += [
            build_figure(
                "correlations",
                "Pearson correlations between the numeric columns",
                "Red is a positive correlation and blue a negative one; darker is stronger."
                f"{truncation_note}",
                plot_correlation_matrix,
                numeric_sample,
            ),
            build_figure(
                "pairs",
                "Scatter plots of the target and the most important numeric features",
                "The first panels show the target. A network can fit a nonlinear relationship in "
                "them; a straight line cannot.",
                plot_scatter_pairs,
                sample[[target, *numeric_features[:_MAX_SCATTER_FEATURES]]],
            ),
        ]
    return blocks
