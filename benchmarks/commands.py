"""Time whole commands, each in a fresh process. Name the groups to time; by default, all.

DIRECTORY contains california_housing.csv.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
import pandas as pd
from sklearn.datasets import make_friedman1

from bench.utils.resources import DATASETS_DIRECTORY
from benchmarks.output import format_number, print_table
from benchmarks.suite_tables import directory_argument

Commands = Iterator[tuple[str, list[str]]]
"""Names and Python arguments. In those, OUT stands for a checkout's output directory."""
_AUTO_MPG = DATASETS_DIRECTORY / "auto_mpg.csv"
_ESTIMATOR_SCRIPT = """
import bench, pandas
table = pandas.read_csv({path!r})
bench.TunedRegressor({options}).fit(table.drop(columns={target!r}), table[{target!r}])
"""
# What remains of a run mostly holds the GIL, so more cores cannot shorten it.
_SERIAL_PART_SCRIPT = """
from bench.models import baselines
from bench.models.neural import numba_engine
from bench.search import experiment
numba_engine.train_steps = lambda network, optimizer, schedule, first, end: end
experiment.BASE_LEARNERS = ()
del baselines.BASELINES["extra_trees"], baselines.BASELINES["gradient_boosting"]
import bench.__main__
"""


class Measurement(NamedTuple):
    wall_seconds: float
    cpu_seconds: float
    peak_gigabytes: float
    error: float
    """The recommended method's RMSE, or NaN if the command is not a run."""


def make_house_table(row_count: int = 1460, seed: int = 0) -> pd.DataFrame:
    """Simulate a table like Ames: 36 numeric and 44 categorical columns, and a skewed price."""
    rng = np.random.default_rng(seed)
    quality = rng.normal(size=row_count)
    size = 0.5 * quality + rng.normal(size=row_count)
    log_price = 12 + 0.18 * quality + 0.15 * size + 0.03 * quality * size
    columns = {}
    for index in range(36):
        latent = rng.random() * (quality, size)[index % 2] + rng.normal(size=row_count)
        log_price = log_price + rng.normal(0, 0.025) * np.tanh(latent)
        values = (
            np.exp(7 + 0.3 * latent),
            np.clip(5 + 1.3 * latent, 1, 10),
            np.exp(5 + 0.6 * latent) * (rng.random(row_count) < 0.4),
            np.clip(1970 + 20 * latent, 1880, 2010),
        )[index % 4].round()
        is_missing = rng.random(row_count) < 0.1 * (index % 9 == 0)
        columns[f"number_{index}"] = np.where(is_missing, np.nan, values)
    for index in range(44):
        category_count = rng.choice([2, 3, 4, 5, 5, 6, 8, 16, 25])
        latent = rng.random() * quality + rng.normal(size=row_count)
        fractions = np.cumsum(rng.dirichlet(np.full(category_count, 0.5)))[:-1]
        codes = np.searchsorted(np.quantile(latent, fractions.clip(0, 1)), latent)
        log_price = log_price + rng.normal(0, 0.02, category_count)[codes]
        columns[f"category_{index}"] = np.array([f"type {chr(65 + code)}" for code in codes])
    return pd.DataFrame(columns).assign(y=np.exp(rng.normal(log_price, 0.08)).round())


def make_tall_table(row_count: int = 200_000) -> pd.DataFrame:
    """Simulate Friedman's first function, with an interaction of a category and a number."""
    features, target = make_friedman1(row_count, 12, noise=1.0, random_state=0)
    codes = np.random.default_rng(0).integers(8, size=row_count)
    frame = pd.DataFrame(features).add_prefix("x").assign(kind=np.array([*"abcdefgh"])[codes])
    return frame.assign(y=target + codes * features[:, 5]).round(4)


def _write_table(frame: pd.DataFrame, scratch: Path) -> Path:
    path = scratch / f"{len(frame)}x{frame.shape[1]}.csv"
    frame.to_csv(path, index=False)
    return path


def _read_california(directory: Path) -> pd.DataFrame:
    frame = pd.read_csv(directory / "california_housing.csv")
    return frame.rename(columns={"median_house_value": "y"})


def _format_command(command: str) -> list[str]:
    return ["-m", "bench", *command.split()]


def _format_run(frame: pd.DataFrame, scratch: Path, options: str = "") -> list[str]:
    path = _write_table(frame, scratch)
    return _format_command(f"run --data {path} --target y --out OUT/{time.time_ns()} {options}")


def _format_fit(path: Path, target: str, options: str = "") -> list[str]:
    return ["-c", _ESTIMATOR_SCRIPT.format(path=str(path), target=target, options=options)]


def _iter_small_commands(scratch: Path, directory: Path) -> Commands:
    yield "run, auto_mpg", _format_command("run --dataset auto_mpg --out OUT/mpg")
    yield "TunedRegressor, 392 rows", _format_fit(_AUTO_MPG, "mpg")
    yield "--help", _format_command("--help")
    yield "inspect, auto_mpg", _format_command("inspect --dataset auto_mpg")
    yield "report, auto_mpg", _format_command("report OUT/mpg")
    yield "predict, 392 rows", _format_command(f"predict OUT/mpg {_AUTO_MPG} --out OUT/small.csv")
    path = _write_table(pd.read_csv(_AUTO_MPG).sample(10**6, replace=True, random_state=0), scratch)
    yield "predict, 1,000,000 rows", _format_command(f"predict OUT/mpg {path} --out OUT/large.csv")


def _iter_medium_commands(scratch: Path, directory: Path) -> Commands:
    california = _read_california(directory)
    sample = california.sample(4000, random_state=0)
    yield "run, 4,000 rows", _format_run(sample, scratch)
    yield "TunedRegressor, 4,000 rows", _format_fit(_write_table(sample, scratch), "y")
    yield "run, 1,460 rows of 80 columns", _format_run(make_house_table(), scratch)
    yield "run, 20,640 rows", _format_run(california, scratch)


def _iter_tall_commands(scratch: Path, directory: Path) -> Commands:
    frame = make_tall_table(240_000)
    test_option = f"--test {_write_table(frame[200_000:], scratch)}"
    yield "run, 200,000 rows and a test file", _format_run(frame[:200_000], scratch, test_option)


def _iter_time_limit_commands(scratch: Path, directory: Path) -> Commands:
    tables = (pd.read_csv(_AUTO_MPG).rename(columns={"mpg": "y"}), make_house_table())
    for frame in (*tables, _read_california(directory), make_tall_table()):
        for seconds in (15, 40) if len(frame) > 10_000 else (15,):
            name = f"{len(frame):,} rows, limit {seconds} s"
            yield f"run, {name}", _format_run(frame, scratch, f"--time-limit {seconds}")
    path = _write_table(make_tall_table(), scratch)
    yield "TunedRegressor, 200,000 rows, limit 15 s", _format_fit(path, "y", "time_limit=15")


def _iter_serial_commands(scratch: Path, directory: Path) -> Commands:
    arguments = ["run", "--dataset", "auto_mpg", "--jobs", "1", "--out", "OUT/serial"]
    yield "run, auto_mpg, without training", ["-c", _SERIAL_PART_SCRIPT, *arguments]


GROUPS: dict[str, Callable[[Path, Path], Commands]] = {
    "small": _iter_small_commands,
    "medium": _iter_medium_commands,
    "tall": _iter_tall_commands,
    "limits": _iter_time_limit_commands,
    "serial": _iter_serial_commands,
}


def measure_command(arguments: list[str], checkout: Path | None, output: Path) -> Measurement:
    """Run Python with `arguments` in `checkout`, which is where it imports `bench` from."""
    arguments = [argument.replace("OUT/", f"{output}/") for argument in arguments]
    with tempfile.TemporaryFile("w+") as log:
        start = time.monotonic()
        command = [sys.executable, *arguments]
        process = subprocess.Popen(command, cwd=checkout, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.monotonic() - start
        log.seek(0)
        if status:
            raise click.ClickException(f"{command} failed:\n{log.read()}")
    error = np.nan
    if "run" in arguments:
        directory = Path(arguments[arguments.index("--out") + 1])
        summary = json.loads((directory / "summary.json").read_bytes())
        (error,) = (m["rmse"] for m in summary["methods"] if m["name"] == summary["recommended"])
    return Measurement(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e6, error)


@click.command(help=__doc__)
@directory_argument
@click.argument("groups", nargs=-1, type=click.Choice(list(GROUPS)))
@click.option("--beside", type=click.Path(path_type=Path), help="A checkout to compare with.")
def main(directory: Path, groups: tuple[str, ...], beside: Path | None) -> None:
    def format_row(name: str, arguments: list[str], scratch: Path) -> list[str]:
        ours = measure_command(arguments, None, scratch / "ours")
        values = [*ours]
        if beside:
            other = measure_command(arguments, beside, scratch / "other")
            values += [other.wall_seconds, other.wall_seconds / ours.wall_seconds]
            values.append(ours.error / other.error)
        return [name, *("" if np.isnan(value) else format_number(value, 4) for value in values)]

    header = ["Command", "Wall s", "CPU s", "Peak GB", "RMSE"]
    header += ["Other's wall s", "Speedup", "RMSE ratio"] if beside else []
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        commands = (c for group in groups or GROUPS for c in GROUPS[group](scratch, directory))
        print_table(header, (format_row(*command, scratch) for command in commands))


if __name__ == "__main__":
    main()
