"""Compare each exportable method of the runs in DIRECTORIES with `Run.predict`, and time both.

The rows are up to 700 training rows, and a copy in which a tenth of the cells are unseen or out of
range, and a tenth are missing. The difference is the largest over all methods, rows and outputs, in
standard deviations of the target. Times are the median CPU time for one row with the blend.
"""

import pickle
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click
import numpy as np
import pandas as pd

import bench
from benchmarks.output import format_number, print_table

_MAX_ROWS, _TIMED_ROWS = 700, 50
_OUTPUT_NAMES = ["prediction", "prediction_low", "prediction_high"]


def make_rows(run: bench.Run) -> pd.DataFrame:
    """Return a sample of the run's features, followed by its perturbed copy."""
    rng, features = np.random.default_rng(0), run.analysis.results.table.features
    sample = features.sample(min(len(features), _MAX_ROWS), random_state=0)
    originals, copies = {}, {}
    for name, values in sample.items():
        missing = None
        if values.dtype == "category":
            values, missing = values.astype(object).fillna(""), ""
            is_integer = values.str.fullmatch(r"\d*").all()
            unseen = "987654" if is_integer else "Unseen: spicy-chicken TURBO Ñandú"
        elif values.dtype.kind == "M":
            unseen = values + pd.Timedelta(days=400, hours=5)
        else:
            unseen = 3 * values + 1
        is_unseen, is_missing = rng.random((2, len(values))) < 0.1
        originals[name], copies[name] = (
            values,
            values.mask(is_unseen, unseen).mask(is_missing, missing),
        )
    return pd.concat(map(pd.DataFrame, (originals, copies)), ignore_index=True)


def time_one_row(run: bench.Run, rows: pd.DataFrame, method: str) -> float:
    """Return the median CPU seconds of `Run.predict` for a dict."""
    durations = []
    names = [column.name for column in run.analysis.results.table.info.columns if column.source]
    for record in rows.drop(columns=names)[:_TIMED_ROWS].to_dict("records"):
        start = time.process_time()
        run.predict(record, method)
        durations.append(time.process_time() - start)
    return float(np.median(durations))


def measure_run(run: bench.Run, python: str) -> list[object]:
    """Return the run's row of the table."""
    rows, models = make_rows(run), run.analysis.results.models
    methods = [m for m in run.leaderboard.index if m not in models or models[m].can_predict]
    with tempfile.TemporaryDirectory() as directory:
        for index, method in enumerate(methods):
            run.export(Path(directory, f"{index}.onnx"), method)
        Path(directory, "inputs.pickle").write_bytes(pickle.dumps(run.prepare_inputs(rows)))
        runner = Path(__file__).with_name("onnx_runner.py")
        subprocess.run([python, "-I", runner, directory], check=True)
        results = pickle.loads(Path(directory, "results.pickle").read_bytes())
    differences = [
        results[str(index)][0] - run.predict(rows, method)[_OUTPUT_NAMES].to_numpy()
        for index, method in enumerate(methods)
    ]
    timed_method = "blend" if "blend" in methods else "ensemble"
    return [
        run.directory.name,
        rows.shape[1],
        len(run.analysis.results.schema.texts),
        len(methods),
        f"{np.abs(differences).max() / run.predictions['target'].std():.1e}",
        format_number(1e3 * time_one_row(run, rows, timed_method), 2),
        format_number(1e3 * results[str(methods.index(timed_method))][1], 2),
    ]


@click.command(help=__doc__)
@click.argument("directories", nargs=-1, required=True)
@click.option("--python", default=sys.executable, help="The interpreter that runs onnxruntime.")
def main(directories: tuple[str, ...], python: str) -> None:
    print_table(
        ["Run", "Columns", "Text", "Methods", "Difference", "predict (ms)", "onnxruntime (ms)"],
        (measure_run(bench.open_run(directory), python) for directory in directories),
    )


if __name__ == "__main__":
    main()
