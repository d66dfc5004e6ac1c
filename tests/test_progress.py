import logging
import re
from types import SimpleNamespace

import click
import pytest

from bench.cli import cli as command_group
from bench.utils import progress
from tests.support import MINIMAL_OPTIONS, make_quadratic_table


@pytest.fixture
def clock(monkeypatch):
    """The clock of the progress module, which advances only when a test sets `seconds`."""
    clock = SimpleNamespace(seconds=0, monotonic=lambda: clock.seconds)
    monkeypatch.setattr(progress, "time", clock)
    return clock


@pytest.mark.parametrize(
    ("get_fraction", "expected_at_10_s", "expected_at_60_s"),
    [
        (lambda seconds: max(seconds - 10, 0) / 100, ["0"], ["50", "50"]),
        (lambda seconds: 0.6 + seconds / 200, ["65", "70"], ["90", "20"]),
    ],
    ids=["slow start", "resumed"],
)
def test_remaining_time_follows_the_recent_rate(
    clock, get_fraction, expected_at_10_s, expected_at_60_s
):
    """The expected numbers are the percentage and the remaining seconds."""
    estimator, numbers = progress.RemainingTimeEstimator(), {}
    for seconds in range(1, 61):
        clock.seconds = seconds
        numbers[seconds] = re.findall(r"\d+", estimator.describe_progress(get_fraction(seconds)))
    assert (numbers[10], numbers[60]) == (expected_at_10_s, expected_at_60_s)


@pytest.mark.parametrize("is_terminal", [False, True])
@pytest.mark.parametrize("quiet", [False, True])
def test_logger_receives_progress_whether_or_not_it_is_printed(
    quiet, is_terminal, clock, caplog, capsys, monkeypatch
):
    monkeypatch.setattr(progress.Console, "is_terminal", is_terminal)
    caplog.set_level(logging.INFO, "bench")
    reporter = progress.Reporter(quiet=quiet)
    reporter.log("100%s")
    with reporter.show_progress("table") as update:
        clock.seconds = 20
        update(0.05)
    assert caplog.record_tuples == [
        ("bench", logging.INFO, "100%s"),
        ("bench", logging.INFO, "table: 5%"),
    ]
    stdout, stderr = capsys.readouterr()
    assert (stdout, stderr.count("100%s")) == ("", 0 if quiet else 1)
    assert ("table: 5%" in stderr) == (not quiet and not is_terminal)


def test_run_logs_the_lines_that_it_prints(run, caplog, capsys):
    caplog.set_level(logging.INFO, "bench")
    run(make_quadratic_table(), "y", progress=True, **MINIMAL_OPTIONS)
    assert caplog.messages == capsys.readouterr().err.splitlines() != []


def test_command_line_does_not_repeat_progress_through_root_handlers(cli, caplog, monkeypatch):
    command = click.Command("log", callback=lambda: progress.Reporter(quiet=False).log("message"))
    monkeypatch.setitem(command_group.commands, "log", command)
    # This is what `logging.basicConfig(level=logging.INFO)` in a user's module would do.
    caplog.set_level(logging.INFO)
    monkeypatch.setattr(logging.root, "handlers", [logging.StreamHandler()])
    assert cli("log") == (0, "", "message\n")
