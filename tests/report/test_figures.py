"""Each figure shows the same values as its table."""

import numpy as np
import pandas as pd
import pytest

from bench import open_run
from bench.report.blocks import Document, Section, TableBlock
from bench.report.figures.comparison import plot_gains
from bench.report.figures.data import plot_histograms
from bench.report.figures.model import plot_feature_effects, plot_loss_curves
from bench.report.outputs import build_run_document
from bench.report.sections import diagnostics
from tests.report.inspection import capture_figures, draw_figure, get_figures, to_frame
from tests.support import MINIMAL_OPTIONS, make_quadratic_table


@pytest.fixture(scope="module")
def report_blocks(mixed_run):
    with capture_figures():
        return build_run_document(mixed_run.analysis).list_blocks()


@pytest.fixture(scope="module")
def figure_axes(report_blocks):
    return {name: figure.axes for name, figure in get_figures(report_blocks).items()}


@pytest.fixture(scope="module")
def tables(report_blocks):
    """The values of each table, keyed by its first two column titles."""
    blocks = [block for block in report_blocks if isinstance(block, TableBlock)]
    return {tuple(block.header[:2]): to_frame(block) for block in blocks}


def test_plotted_gains_match_leaderboard(figure_axes, tables):
    (axes,), leaderboard = figure_axes["gains"], tables["Method", "RMSE"].set_index("Method")
    methods = [label.get_text() for label in axes.get_yticklabels()]
    plotted_gains = {
        methods[int(y)]: x
        for points in axes.collections[1:]
        if not (points.get_facecolor() == 1).all()
        for x, y in points.get_offsets()
    }
    assert plotted_gains == pytest.approx(dict(leaderboard["Gain"][methods].clip(-0.6)))


def test_clipped_gain_is_not_drawn_as_a_solid_bar():
    columns = {"gain_low": [-0.9, -0.5, -30], "gain": [-0.3, -0.3, -20], "gain_high": -0.1}
    leaderboard = pd.DataFrame(columns, [*"abc"]).assign(kind="baseline")
    bars, clipped_ends, _, clipped_gains = (
        draw_figure(plot_gains, leaderboard, "").axes[0].collections
    )
    assert [dashes is None for _, dashes in bars.get_linestyle()] == [True, True, False]
    assert clipped_ends.get_offsets().tolist() == [[-0.6, 0]]
    assert clipped_gains.get_offsets().tolist() == [[-0.6, 2]]


def test_anytime_curves_pass_through_table_values(figure_axes, tables):
    errors = tables["Tuner", "Final outer RMSE"]
    *curves, marker = figure_axes["anytime"][2].lines
    for curve, (_, row) in zip(curves, errors.iterrows(), strict=True):
        epochs, values = curve.get_data()
        assert values[-1] == pytest.approx(row.iloc[1])
        assert values[epochs <= marker.get_xdata()[0]][-1] == pytest.approx(row.iloc[2])


@pytest.mark.filterwarnings("ignore:Glyph")
def test_every_label_lies_inside_its_panel(report_blocks):
    for name, figure in get_figures(report_blocks).items():
        boxes = [axes.get_tightbbox().padded(-2) for axes in figure.axes]
        assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners()), name
        assert all(box.count_overlaps(boxes) == 1 for box in boxes), name


@pytest.mark.parametrize(
    ("category_count", "suffixes"), [(25, [" (6 of 25)", " (8 of 25)"]), (6, ["", ""])]
)
def test_title_counts_omitted_categories(category_count, suffixes):
    features = pd.DataFrame({"kind": pd.Categorical(map(str, range(category_count)))})
    effects = pd.DataFrame({"level": features["kind"][:8].astype(str), "feature": "kind"})
    figures = [
        draw_figure(plot_histograms, features),
        draw_figure(plot_feature_effects, effects.assign(prediction=1.0), features, "red", "y"),
    ]
    assert [figure.axes[0].get_title().removeprefix("kind") for figure in figures] == suffixes


@pytest.mark.parametrize("restarts", [[], [2, 4]])
def test_loss_curve_marks_restarts(restarts):
    curves = pd.DataFrame({"fold": 0, "epoch": range(1, 7), "training": 1.0, "validation": 2.0})
    axes = draw_figure(plot_loss_curves, curves, "mse", "red", restarts).axes[0]
    assert [line.get_xdata()[0] for line in axes.lines[2:]] == restarts


def test_diagnostics_describe_recommended_method(figure_axes, tables, mixed_run):
    method, predictions = mixed_run.recommended, mixed_run.predictions
    scatter_axes = figure_axes["predicted"][0]
    assert scatter_axes.get_title() == method
    np.testing.assert_allclose(scatter_axes.lines[1].get_xydata(), predictions[[method, "target"]])
    np.testing.assert_allclose(
        tables["Row", "Actual"]["Residual"].abs(),
        (predictions[method] - predictions["target"]).abs().nlargest(8),
    )
    np.testing.assert_allclose(
        [bar.get_width() for bar in figure_axes["importance"][0].patches], mixed_run.importance
    )
    assert tables["Prediction", "Rows"]["Rows"].sum() == len(predictions)
    curves = {axes.get_title(): axes.lines[0].get_xydata() for axes in figure_axes["effects"]}
    assert curves["b"][0, 1] > curves["b"][10, 1] + 1 < curves["b"][-1, 1]  # y is quadratic in b.
    assert np.ptp(curves["kind"][:, 1]) == pytest.approx(2, abs=0.6)


def test_residual_table_shows_id_column_that_was_not_dropped(run):
    frame = make_quadratic_table().assign(
        patient_id=np.arange(120) * 3,
        Id=[f"H{index}" for index in range(120)],
        year=2000.0 + np.arange(120) % 7,
    )
    result = run(frame, "y", drop="patient_id", **MINIMAL_OPTIONS | {"trials": 0})
    with capture_figures():
        section = Section("", diagnostics.build_blocks(open_run(result.directory).analysis))
    blocks = Document("", "", [section]).list_blocks()
    block = [block for block in blocks if isinstance(block, TableBlock)][-1]
    table = pd.DataFrame([[cell.text for cell in row] for row in block.cells], columns=block.header)
    assert list(table["Id"]) == [f"H{index}" for index in table["Row"]]
    assert table["year"].str.fullmatch(r"200\d").all()
