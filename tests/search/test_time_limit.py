import time
from functools import partial

import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

import bench
from bench.config.source import Source
from bench.data.loader import load_table
from bench.data.splitting.splits import Splitter
from bench.search.setup import Setup
from bench.workflows.options import RunOptions
from bench.workflows.planning import make_plan
from bench.workflows.time_limit import make_schedule
from tests.support import TINY_SPACE, make_quadratic_table

OPTIONS = {"space": TINY_SPACE, "tuners": "random", "trials": 2, "folds": 2, "outer_folds": 3}


def test_shorter_limits_drop_outer_splits_and_then_rows(monkeypatch):
    monkeypatch.setattr(time, "monotonic", lambda: 0.0)
    table = load_table(Source(data=make_quadratic_table(20_000), target="y"))
    plan_for_rows = partial(make_plan, RunOptions(tuners="random", trials=4, folds=3), table)
    splitter = Splitter(table, plan_for_rows().settings)
    splits = [*splitter.make_outer_splits(), splitter.make_final_split()]
    setup = Setup(table, plan_for_rows(), splits, jobs=2)
    schedule_within = partial(make_schedule, plan_for_rows, setup, splits)

    full = schedule_within(1e6)
    assert (full.outer_split_count, full.row_fraction, full.reductions) == (5, 1, [])
    training_seconds, report_seconds = full.min_training_seconds, full.report_seconds
    half, tenth = (schedule_within(report_seconds + training_seconds / n) for n in (1.9, 10))
    assert (half.outer_split_count, half.row_fraction) == (2, 1)
    assert tenth.row_fraction < 1
    assert half.overrun_seconds <= 0 >= tenth.overrun_seconds
    assert len(tenth.select_splits(splits)) == tenth.outer_split_count + 1
    smallest = schedule_within(0.0)
    assert smallest.outer_split_count == 1
    assert 500 <= len(smallest.select_splits(splits)[-1].train) < 750
    assert smallest.describe_overrun() and not tenth.describe_overrun()


def test_reduced_run_warns_and_leaves_no_trace_in_a_later_full_run(run, tmp_path):
    frame = make_quadratic_table(1500)
    with pytest.warns(UserWarning, match="time_limit"):
        reduced = run(frame, "y", out=tmp_path, time_limit=0.001, **OPTIONS)
    results = reduced.analysis.results
    assert len(results.splits) == 1
    ((train, test),) = reduced.folds
    linear = LinearRegression().fit(frame[[*"abc"]].iloc[train], frame["y"][train])
    assert len(train) < 500 == len(test)
    assert reduced.predictions["linear"].to_numpy() == pytest.approx(
        linear.predict(frame[[*"abc"]].iloc[test])
    )
    assert "1 of 3" in results.table.info.notes[-1]
    assert len(reduced.predict(frame[:3])) == 3

    resumed, fresh = (run(frame, "y", out=out, **OPTIONS) for out in (tmp_path, tmp_path / ".new"))
    pd.testing.assert_frame_equal(resumed.predictions, fresh.predictions, check_exact=True)
    assert resumed.analysis.results.table.info.notes == fresh.analysis.results.table.info.notes


@pytest.mark.filterwarnings("ignore:.*time_limit")
def test_reduced_time_ordered_run_scores_the_latest_rows(run):
    frame = make_quadratic_table(300).assign(day=range(300))
    result = run(frame, "y", order_by="day", time_limit=0.001, **OPTIONS)
    assert len(result.folds) == 1
    assert result.predictions["row"].max() == 299


def test_changed_racing_conflicts_with_the_stored_run(run, tmp_path):
    options = OPTIONS | {"out": tmp_path, "space": {"epochs": [1, 2]}}
    run(make_quadratic_table(), "y", **options)
    with pytest.raises(bench.InputError, match="racing"):
        run(make_quadratic_table(), "y", **options | {"space": {"epochs": [1, 2], "racing": True}})


def test_estimator_searches_until_its_time_limit():
    frame = make_quadratic_table()
    model = bench.TunedRegressor(space={"epochs": [1, 2, 3], "depth": 0}, tuner="grid", folds=2)
    assert len(model.set_params(time_limit="1h").fit(frame[[*"abc"]], frame["y"]).trials_) == 3
    assert len(model.set_params(time_limit=1e-3).fit(frame[[*"abc"]], frame["y"]).trials_) == 1
