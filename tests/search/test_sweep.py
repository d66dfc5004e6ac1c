import shutil
import tomllib

import numpy as np
import pandas as pd
import pytest

from bench import InputError, sweep
from bench.analysis.sweep import Factor, SweepScores
from bench.models.neural.spec import NetworkSpec
from bench.report.blocks import CodeBlock
from bench.report.sweep import build_sweep_document
from bench.storage.sweep import load_sweep
from bench.workflows.sweep.design import make_design
from tests.analysis.synthetic import make_analysis
from tests.report.inspection import capture_figures, get_figures
from tests.support import make_quadratic_table

RECIPE = {"depth": 1, "width": 8, "epochs": 6, "learning_rate": 0.03}
OPTIONS = {"outer_folds": 3, "folds": 2, "jobs": 1}
GRID = {"optimizer": ["adam", "sgd"], "learning_rate": [0.03, 50]}


@pytest.fixture
def no_sweep_reports(monkeypatch):
    monkeypatch.setattr("bench.report.sweep.write_document", lambda *_: None)
    with capture_figures():
        yield


@pytest.fixture(scope="module")
def grid_sweep(tmp_path_factory):
    directory = tmp_path_factory.mktemp("sweep")
    return sweep(
        make_quadratic_table(), "y", vary=GRID, recipe=RECIPE, seeds=2, out=directory, **OPTIONS
    )


def test_csv_has_a_row_per_combination_and_values_are_their_means(grid_sweep):
    rows = pd.read_csv(grid_sweep.directory / "sweep.csv")
    assert rows[[*GRID]].to_numpy().tolist() == [
        ["adam", 0.03], ["adam", 50], ["sgd", 0.03], ["sgd", 50]
    ]  # fmt: skip
    values = grid_sweep.values.query("parameter == 'optimizer'")
    means = rows.groupby("optimizer")[["rmse", "diverged"]].mean()
    np.testing.assert_allclose(values[["rmse", "diverged"]], means)
    assert values["gain"].iloc[1] == pytest.approx(1 - means["rmse"]["sgd"] / means["rmse"]["adam"])
    assert rows["diverged"].iloc[[0, 2, 3]].tolist() == [0, 0, 1]
    assert rows["rmse"].iloc[3] == rows["rmse"].max()


def test_report_has_heat_map_curves_and_valid_toml(grid_sweep):
    with capture_figures():
        blocks = build_sweep_document(load_sweep(grid_sweep.directory)).list_blocks()
    figures = get_figures(blocks)
    cells = figures["heat-map"].axes[0].collections[0].get_array()
    np.testing.assert_allclose(cells.ravel(), grid_sweep.combinations["rmse"])
    assert [axes.get_title() for axes in figures["curves"].axes] == [*GRID]
    best = next(block for block in blocks if isinstance(block, CodeBlock))
    assert tomllib.loads(best.text) == grid_sweep.best_params


@pytest.mark.parametrize("restarts", [[], [3]])
def test_first_seed_and_its_curve_match_a_run_of_the_recipe(
    restarts, run, tmp_path, no_sweep_reports
):
    recipe, table = RECIPE | {"restarts": restarts}, make_quadratic_table()
    result = sweep(table, "y", vary="depth=1,2", recipe=recipe, seeds=1, out=tmp_path, **OPTIONS)
    errors = run(table, "y", trials=0, recipes=[recipe], **OPTIONS).leaderboard["rmse"]
    assert result.combinations.at[0, "rmse"] == pytest.approx(errors["custom"])
    assert result.results.info.baseline_errors["best_linear"] == pytest.approx(
        errors["best_linear"]
    )
    curve = result.curves.query("value == '1'")
    assert list(curve["epoch"]) == [1, 2, 3, 4, 5, 6]
    assert curve["validation"].iloc[-1] == pytest.approx(errors["custom"], rel=1e-4)


def test_output_directory_is_resumed_or_left_untouched(grid_sweep, tmp_path, no_sweep_reports):
    def repeat_sweep(directory, **changes):
        options = OPTIONS | {"vary": GRID, "recipe": RECIPE, "seeds": 2, "out": directory} | changes
        return sweep(options.pop("data", make_quadratic_table()), "y", **options)

    directory = shutil.copytree(grid_sweep.directory, tmp_path / "copy")
    pd.testing.assert_frame_equal(repeat_sweep(directory).values, grid_sweep.values)
    contents = (directory / "sweep.csv").read_bytes()
    for changes in (
        {"vary": "depth=1,2"},
        {"seeds": 1},
        {"recipe": RECIPE | {"width": 9}},
        {"data": make_quadratic_table(seed=1)},
    ):
        with pytest.raises(InputError) as raised:
            repeat_sweep(directory, **changes)
        assert raised.value.parameter == "out"
    assert (directory / "sweep.csv").read_bytes() == contents
    (directory / "sweep.sqlite").unlink()
    with pytest.raises(InputError):
        repeat_sweep(directory)
    assert not (directory / "sweep.sqlite").exists()


def list_layers(design):
    return [NetworkSpec.from_params(params).layers for params in design.configurations]


@pytest.mark.parametrize("recipe", [None, "mpg-64-128", "mpg-64-64"])
def test_default_design_changes_one_of_six_parameters_at_a_time(recipe):
    design = make_design((), recipe, 400)
    names = ["depth", "width", "activation", "optimizer", "scaler", "epochs"]
    assert [factor.name for factor in design.factors] == names
    assert len({NetworkSpec.from_params(p).key for p in design.configurations}) == len(
        design.configurations
    )
    for factor in design.factors:
        assert factor.configuration_indices[factor.reference_index] == [0]
        values = [design.columns[factor.name][index] for (index,) in factor.configuration_indices]
        assert [*map(str, values)] == factor.labels


def test_depth_and_width_apply_to_a_recipe_with_layers():
    assert list_layers(make_design(["depth=0,1,3"], "mpg-64-128", 1)) == [(), (64,), (64, 128, 128)]
    assert list_layers(make_design(["width=8,16"], "mpg-64-128", 1)) == [(8, 8), (16, 16)]
    assert list_layers(make_design(["layers=[8, 4], [2]"], None, 1)) == [(8, 4), (2,)]


def test_typed_variants_give_the_same_design():
    expected = make_design(["learning_rate=0.001,0.01", "optimizer=adam,sgd"], None, 1)
    typed = ["learning-rate = 1e-3, .01,", "Optimizer=Adam", "optimizer=SGD,adam"]
    assert make_design(typed, None, 1) == expected


@pytest.mark.parametrize(
    ("vary", "cause"),
    [
        (["depth"], "depth=1,2,4"),
        (["dpeth=1,2"], "dpeth"),
        (["trials=3"], "trials"),
        (["depth=1,two"], "two"),
        (["optimizer=adam,lion"], "lion"),
        (["momentum=0,0.9"], "no effect"),
        (["layers=[1],[2]", "depth=1,2"], "layers"),
        ([f"{name}={','.join(map(str, range(1, 41)))}" for name in ("width", "epochs")], "1,600"),
    ],
)
def test_invalid_vary_names_the_cause(vary, cause):
    with pytest.raises(InputError, match=cause):
        make_design(vary, None, 1)


def summarize_two_values(residuals):
    """Return the rows of two values whose residuals have the shape (2, seeds, 200)."""
    table = make_analysis({"a": np.zeros(200)}).results.table
    baselines = {"best_linear": table.target + 1, "mean": np.zeros(200)}
    rows = np.arange(200)
    scores = SweepScores(table, "rmse", rows, rows % 5, table.target + residuals, baselines)
    return scores.summarize_values(Factor("optimizer", ["adam", "sgd"], 0, [[0], [1]], [0, 1]))


def test_value_whose_surviving_fits_are_best_is_worse_if_half_diverged():
    residuals = np.ones((2, 4, 200))
    residuals[1] = [[0.5], [0.5], [np.nan], [np.nan]]
    sgd = summarize_two_values(residuals).iloc[1]
    assert (sgd["diverged"], sgd["rmse"]) == (0.5, pytest.approx((0.5 + 10 / 2**0.5) / 2, rel=0.01))


def test_variation_between_seeds_is_not_significant_but_a_real_gain_is():
    calls = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        fit_scales = rng.lognormal(0, 0.1, (2, 3, 5))[..., np.arange(200) % 5]
        residuals = rng.normal(size=200) * fit_scales
        calls.append(summarize_two_values(residuals).at[1, "call"])
    assert calls == ["undecided"] * 8
    assert summarize_two_values(residuals * [[[1]], [[0.7]]]).at[1, "call"] == "better"


def test_command_prints_values_and_report_command_rebuilds_its_files(
    cli, write, tmp_path, no_sweep_reports
):
    path = write(make_quadratic_table().to_csv(index=False))
    options = [
        "--vary",
        "epochs=1,2",
        "--seeds",
        1,
        "--outer-folds",
        2,
        "--jobs",
        1,
        "--out",
        "out",
    ]
    status, stdout, _ = cli("sweep", "--data", path, "--target", "y", *options)
    assert status == 0
    contents = (csv_path := tmp_path / "out" / "sweep.csv").read_bytes()
    assert all(f"{rmse:.3f}" in stdout for rmse in pd.read_csv(csv_path)["rmse"])
    csv_path.unlink()
    assert cli("report", "out")[0] == 0
    assert csv_path.read_bytes() == contents
