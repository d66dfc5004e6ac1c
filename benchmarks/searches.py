"""Time small real searches on Auto MPG, each as a whole process, imports included.

All search depth 1 to 4, width 16 to 128 and the learning rate, at 100 epochs with 5 folds.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from importlib import import_module
from typing import Any

import click

from benchmarks.output import format_number, print_table

WIDTHS, RATES, EPOCHS = [16, 32, 64, 128], (5e-4, 1e-2), 100


def _search_with_tunebench(trials: int) -> float:
    from bench import TunedRegressor
    from bench.config.source import Source
    from bench.data.loader import load_table

    table = load_table(Source(dataset="auto_mpg"))
    rate = {"low": RATES[0], "high": RATES[1], "log": True}
    space = {
        "depth": {"low": 1, "high": 4},
        "width": WIDTHS,
        "learning_rate": rate,
        "epochs": EPOCHS,
    }
    model = TunedRegressor(trials, space=space).fit(table.features, table.target)
    return model.trials_["inner_score"].min() / table.target.std()


def _create_scorer(peer: str) -> Any:
    import joblib

    from benchmarks.tables import AUTO_MPG_ROWS, compute_mean_rmse, make_folds

    train, folds = import_module(f"benchmarks.peers.{peer}").train, make_folds(AUTO_MPG_ROWS)
    parallel = joblib.Parallel(n_jobs=-1)  # The folds are spread over all the cores.

    def score(depth: int, width: int, rate: float) -> float:
        calls = (joblib.delayed(train)((width,) * depth, EPOCHS, [fold], rate) for fold in folds)
        return compute_mean_rmse([predictions[0] for predictions in parallel(calls)], folds)

    return score


def _search_with_optuna(peer: str, trials: int) -> float:
    import optuna

    score = _create_scorer(peer)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0))
    study.optimize(
        lambda trial: score(
            trial.suggest_int("depth", 1, 4),
            trial.suggest_categorical("width", WIDTHS),
            trial.suggest_float("rate", *RATES, log=True),
        ),
        n_trials=trials,
    )
    return study.best_value


def _search_with_keras_tuner(trials: int) -> float:
    score = _create_scorer("keras_stock")
    import keras_tuner

    class CrossValidated(keras_tuner.RandomSearch):
        def run_trial(self, trial: Any) -> float:
            values = trial.hyperparameters
            rate = values.Float("rate", *RATES, sampling="log")
            return score(values.Int("depth", 1, 4), values.Choice("width", WIDTHS), rate)

    with tempfile.TemporaryDirectory() as directory:
        tuner = CrossValidated(max_trials=trials, seed=1, directory=directory)
        tuner.search()
        return tuner.oracle.get_best_trials()[0].score


SEARCHES = {
    "tunebench": _search_with_tunebench,
    "Optuna with scikit-learn": lambda trials: _search_with_optuna("sklearn_mlp", trials),
    "Optuna with Keras": lambda trials: _search_with_optuna("keras_stock", trials),
    "KerasTuner": _search_with_keras_tuner,
}


def _compare(trials: int, names: list[str]) -> Iterator[list[str]]:
    reference_seconds = 0.0
    for name in names:
        command = [
            sys.executable,
            "-m",
            "benchmarks.searches",
            "--only",
            name,
            "--trials",
            str(trials),
        ]
        start = time.monotonic()
        best = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()[
            -1
        ]
        seconds = time.monotonic() - start
        reference_seconds = reference_seconds or seconds
        yield [name, format_number(seconds), best, f"{format_number(seconds / reference_seconds)}x"]


@click.command(help=__doc__)
@click.option(
    "--only", type=click.Choice(list(SEARCHES)), help="Run this search and print its error."
)
@click.option(
    "--trials", default=3, show_default=True, help="For all; the two fastest also run 40."
)
def main(only: str | None, trials: int) -> None:
    if only:
        print(f"{SEARCHES[only](trials):.3f}")
        return
    for count, names in ((trials, list(SEARCHES)), (40, list(SEARCHES)[:2])):
        print_table(
            [f"{count} trials", "Wall s", "Best inner error", "Ratio"], _compare(count, names)
        )


if __name__ == "__main__":
    main()
