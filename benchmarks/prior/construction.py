"""Turn tabulations into the files that the `portfolio` tuner reads."""

import json
from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd

from bench.config.space import Params
from bench.data.fingerprints import compute_fingerprint
from bench.models.neural.spaces import load_space
from bench.search.ensemble import SELECTION_STEPS
from bench.tuners.base import STARTUP_TRIAL_COUNT
from bench.tuners.gaussian_process import GaussianProcess, Inputs
from bench.tuners.prior import PriorData, compress_errors, compute_size_weights
from bench.tuners.unit_cube import UnitCube
from bench.utils.files import read_toml
from bench.utils.resources import (
    FINGERPRINTS_PATH,
    PORTFOLIO_PATH,
    PRIOR_PATH,
    SEARCH_SPACES_DIRECTORY,
)
from benchmarks.prior.tables import is_development_table, is_simulated, parse_table
from benchmarks.prior.tabulation import Design, Tabulation, create_anchors

Tabulations = dict[Design, dict[str, Tabulation]]
"""By design and table."""

# Regrets beyond this count less and less, or one noiseless table would decide every selection.
_REGRET_SCALE = 0.05
# In median trials. Budgets count trials, so even one that takes no time has a cost.
_COST_PER_TRIAL = 5
_MAX_CANDIDATES = 64
_OPTIMIZER_STEPS = 100


def fit_prior(space_name: str, tabulations: Tabulations) -> PriorData:
    """Join the designs of one sample size. Each sample's anchors are a prefix of the result's."""
    space = load_space(space_name, 0)
    cube, designs = UnitCube(space), sorted(tabulations, key=lambda design: not design.is_focused)
    samples: dict[tuple[str, int], list[Tabulation]] = defaultdict(list)
    for design in designs:
        for name, tabulation in tabulations[design].items():
            samples[name, int(tabulation.row_count)].append(tabulation)
    anchors = np.array(
        [
            cube.to_vector(params)
            for design in designs
            if design.row_count == designs[0].row_count
            for params in create_anchors(space, design)
        ]
    )
    scores, seconds = np.full((2, len(samples), anchor_count := len(anchors)), np.nan)
    for index, parts in enumerate(samples.values()):
        # Validation and test errors measure the same quality, and their mean has less noise.
        products = [p.fold_errors.mean(axis=1) * np.sqrt(p.test_products.diagonal()) for p in parts]
        errors = np.sqrt(np.concatenate(products))
        scores[index, : len(errors)] = compress_errors(errors)
        seconds[index, : len(errors)] = np.concatenate([part.seconds for part in parts])
    names = np.array([name for name, _ in samples])
    is_used = ~np.isnan(scores).any(axis=1) & [is_development_table(name) for name in names]
    model = GaussianProcess(cube.feature_dimensions, np.ones(cube.dimension_count), 1.0, 0.1)
    inputs = Inputs(cube.encode(anchors), np.zeros(anchor_count), np.empty((anchor_count, 0)))
    residuals = scores[is_used].T - scores[is_used].mean(axis=1)
    model.optimize(inputs, residuals / residuals.std(axis=0), _OPTIMIZER_STEPS)
    *length_scales, signal_variance, _, noise_variance = np.exp(model.log_hyperparameters)
    return PriorData(
        anchors=anchors,
        table_names=names,
        row_counts=np.array([row_count for _, row_count in samples]),
        scores=scores.astype(np.float16),
        log_seconds=np.log(seconds[is_used]).mean(axis=0),
        length_scales=np.array(length_scales),
        noise_ratio=np.array(noise_variance / signal_variance),
    )


def compute_ensemble_errors(
    validation: np.ndarray, test: np.ndarray, subsets: np.ndarray
) -> np.ndarray:
    """Return (samples, subsets) log test errors of ensembles of the (subsets, members) anchors.

    This is `select_greedily` on the (samples, anchors, anchors) products of residuals.
    """
    indices = np.s_[:, subsets[:, :, None], subsets[:, None, :]]
    validation, test = validation[indices], test[indices]
    squares = np.diagonal(validation, axis1=2, axis2=3)
    counts = np.zeros(squares.shape)
    for _ in range(SELECTION_STEPS):
        best = (squares + 2 * np.einsum("tsij,tsj->tsi", validation, counts)).argmin(axis=2)
        counts += best[..., None] == np.arange(subsets.shape[1])
    return np.log(np.einsum("tsi,tsij,tsj->ts", counts, test, counts) / SELECTION_STEPS**2) / 2


def select_starts(samples: list[Tabulation], row_count: int) -> list[int]:
    """Return anchors in the order of what they take off the ensemble's test error per cost."""
    validation = np.array([sample.validation_products for sample in samples])
    test = np.array([sample.test_products for sample in samples])
    weights = compute_size_weights(np.array([sample.row_count for sample in samples]), row_count)
    costs = _COST_PER_TRIAL + weights @ [s.seconds / np.median(s.seconds) for s in samples]
    lowest = np.log(np.diagonal(test, axis1=1, axis2=2).min(axis=1, keepdims=True)) / 2

    def compute_losses(subsets: np.ndarray) -> np.ndarray:
        regrets = compute_ensemble_errors(validation, test, subsets) - lowest
        return weights @ np.arcsinh(regrets / _REGRET_SCALE)

    order: list[int] = []
    single_losses = compute_losses(np.arange(len(costs))[:, None])
    loss, candidates = np.median(single_losses), np.argsort(single_losses)[:_MAX_CANDIDATES]
    while len(order) < STARTUP_TRIAL_COUNT:
        remaining = np.setdiff1d(candidates, order)
        losses = compute_losses(np.array([[*order, index] for index in remaining]))
        best = ((loss - losses) / costs[remaining]).argmax()
        order, loss = [*order, int(remaining[best])], losses[best]
    return order


def create_tiers(space_name: str, tabulations: Tabulations) -> list[dict[str, Any]]:
    """Return the initial configurations for each of the space's sizes, with and without a table."""
    sizes = read_toml(SEARCH_SPACES_DIRECTORY / f"{space_name}.toml")["larger"]
    designs = [design for design in tabulations if design.is_focused] or list(tabulations)
    samples = [sample for design in designs for sample in tabulations[design].items()]
    row_counts, tiers = [sample.row_count for _, sample in samples], []
    excluded_names = ["", *sorted({name for name, _ in samples if not is_simulated(name)})]
    orders_by_size: dict[int, dict[str, list[int]]] = {}
    for from_rows in [0, *(size["from_rows"] for size in sizes)]:
        row_count = int(np.clip(1.5 * from_rows, 400, max(row_counts)))
        orders = orders_by_size[row_count] = orders_by_size.get(row_count) or {
            excluded: select_starts([s for name, s in samples if name != excluded], row_count)
            for excluded in excluded_names
        }
        used = list(dict.fromkeys(index for order in orders.values() for index in order))
        anchors = create_anchors(load_space(space_name, from_rows), designs[0])
        tiers.append(
            {
                "from_rows": from_rows,
                "configurations": [_round_floats(anchors[index]) for index in used],
                "orders": {name: [*map(used.index, order)] for name, order in orders.items()},
            }
        )
    return tiers


def _round_floats(params: Params) -> Params:
    return {k: float(f"{v:.2g}") if isinstance(v, float) else v for k, v in params.items()}


def write_files(frames: dict[str, pd.DataFrame], tabulations: Tabulations) -> None:
    by_space: dict[str, Tabulations] = defaultdict(dict)
    for design, tables in tabulations.items():
        by_space[design.space_name][design] = tables
    arrays: dict[str, Any] = {
        f"{space_name}.{field}": array
        for space_name, designs in by_space.items()
        for field, array in fit_prior(space_name, designs)._asdict().items()
    }
    tiers = {name: create_tiers(name, designs) for name, designs in by_space.items()}
    fingerprints: dict[str, Any] = {
        name: compute_fingerprint(parse_table(frame))
        for name, frame in frames.items()
        if not is_simulated(name)
    }
    np.savez_compressed(PRIOR_PATH, **arrays)
    np.savez_compressed(FINGERPRINTS_PATH, **fingerprints)
    # One line for each configuration and each order.
    PORTFOLIO_PATH.write_text(
        json.dumps(tiers).replace("}, ", "},\n").replace("], ", "],\n") + "\n"
    )
