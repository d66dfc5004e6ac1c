"""An objective with known curves and durations, for tests of the search loop."""

import math

import numpy as np

from bench.execution.tasks import run_task
from bench.models.neural.spaces import load_space
from bench.search.search import Search, SearchSettings
from bench.search.tuner_runner import TunerRunner
from bench.storage.fits import Evaluation
from bench.tuners.specs import parse_tuners

FOLD_COUNT = 8
FINITE_DIMENSIONS = {
    "width": [32, 8, 64, 16],
    "activation": ["relu", "tanh", "elu"],
    "depth": {"low": 1, "high": 4},
    "epochs": 9,
}
SPACE = load_space(
    FINITE_DIMENSIONS | {"learning_rate": {"low": 1e-4, "high": 0.1, "log": True}}, 1
)
FINITE_SPACE = load_space(FINITE_DIMENSIONS, 1)


def compute_scores(params, step_unit):
    """Return one score per epoch or fold. Curves cross, so that pruning makes mistakes."""
    rate = math.log10(params.get("learning_rate", 0.003))
    final = 1 + (rate + 2.5) ** 2 + math.log2(params["width"] / 16) ** 2 / 4
    final += len(params["activation"]) / 10 + params["depth"] / 7
    if step_unit == "fold":
        return final + 0.3 * np.sin(np.arange(FOLD_COUNT) * (1 + params["depth"]))
    return final + params["depth"] * (1 / np.arange(1, params["epochs"] + 1) - 1 / params["epochs"])


class SyntheticObjective:
    """A trial takes `width` simulated seconds."""

    worst_score, fold_count = 100.0, FOLD_COUNT

    def __init__(self, step_unit="epoch"):
        self._step_unit = step_unit

    def is_cached(self, params):
        return False

    def make_continuation(self, earlier, later):
        return None

    def evaluate(self, params, count=None):
        yield from ()
        folds, epochs = (tuple(compute_scores(params, unit)) for unit in ("fold", "epoch"))
        score = np.mean(folds) if self._step_unit == "fold" else epochs[-1]
        return Evaluation(score, 1.0, None, folds, epochs)

    evaluate_folds = evaluate_epochs = evaluate

    def simulate_seconds(self, params, fraction):
        return params["width"] * fraction


def run_search(tuner, space=SPACE, step_unit="epoch", **settings):
    (spec,) = parse_tuners([tuner])
    settings = SearchSettings(**{"seed": 7, "trial_count": 30} | settings)
    search = Search(spec.name, space, SyntheticObjective(step_unit), settings)
    run_task(search.run(TunerRunner(spec)))
    assert not search.tuner_error
    return search
