"""Bayesian optimization from a prior that was learned on other tables, with early discarding."""

import json
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri
from scipy.stats import rankdata

from bench.config.space import Params, Range, Space
from bench.tuners.base import INITIAL_TRIAL_COUNT, Tuner, is_startup_trial
from bench.tuners.gaussian_process import GaussianProcess, Inputs
from bench.tuners.prior import Prior, compress_errors, load_prior_data
from bench.tuners.racing import Racing
from bench.tuners.rungs import REDUCTION_FACTOR
from bench.tuners.trial import Trial
from bench.tuners.unit_cube import UnitCube

_LEARNED_START_COUNT = 4
_RANDOM_START_COUNT = 3
# Expected improvement is divided by this power of a trial's epochs, or of its training time.
_EPOCHS_EXPONENT = 0.5
_TIME_EXPONENT = 0.2
# A candidate is screened if its predictive standard deviation is this multiple of the noise's.
_SCREENING_STD_RATIO = 2
# The initial variances of the Matérn kernel and of the noise, with a prior and without.
_PRIOR_VARIANCES = 0.1, 0.03
_DEFAULT_VARIANCES = 1.0, 0.05
_DEFAULT_LENGTH_SCALE = 1.0
_OPTIMIZER_STEPS = 3
_MAX_OBSERVATIONS = 120
# Of each kind: random, mutated from the best trials, and mutated from the best candidates.
_CANDIDATE_COUNT = 96
_PARENT_COUNT = 6
# Draws of tried configurations before a space counts as exhausted.
_MAX_COLLISIONS = 2000


class Portfolio(Tuner):
    def __init__(self, space: Space, seed: int, starts: int | None = None) -> None:
        """With `starts`, that many initial configurations precede the first one from the model."""
        super().__init__(space, seed)
        self._rng, self._start_count = np.random.default_rng(seed), starts
        self._cube, self._racing = UnitCube(space), Racing()
        starts_in_space = [self._find_nearest(params) for params in space.initial_params]
        self._initial_params = iter(starts_in_space)
        vectors = [*map(self._cube.to_vector, starts_in_space)]
        self._initial_vectors = np.reshape(vectors, (len(vectors), self._cube.dimension_count))
        self._prior = None
        if key := space.prior_key:
            data = load_prior_data(key.space_name)
            self._prior = Prior(data, self._cube, key.row_count, key.excluded_table)
        length_scales = np.full(self._cube.dimension_count, _DEFAULT_LENGTH_SCALE)
        self._model = GaussianProcess(
            self._cube.feature_dimensions,
            self._prior.length_scales if self._prior else length_scales,
            *(_PRIOR_VARIANCES if self._prior else _DEFAULT_VARIANCES),
        )
        self._vectors: dict[str, np.ndarray] = {}
        """Of every proposal, by `_make_key`."""
        self._errors: dict[str, float] = {}
        self._best_candidates = self._cube.sample(self._rng, 4 * _CANDIDATE_COUNT)

    def enable_refunds(self) -> None:
        self.report_by = "fold"

    def ask(self) -> Params | None:
        params = next((p for p in self._propose() if _make_key(p) not in self._vectors), None)
        if params is not None:
            self._vectors[_make_key(params)] = self._cube.to_vector(params)
        return params

    def tell(self, params: Params, score: float) -> None:
        self._vectors.setdefault(key := _make_key(params), self._cube.to_vector(params))
        self._errors[key] = score

    def should_prune(self, trial: Trial) -> bool:
        return self._racing.should_prune(trial)

    def end_trial(self, trial: Trial) -> None:
        self._racing.record(trial)
        super().end_trial(trial)

    def _propose(self) -> Iterator[Params]:
        """Yield configurations in order of preference, tried ones included."""
        if self._is_start():
            yield from self._initial_params
        else:
            ranked = self._rank_candidates()
            # A prior predicts better than a short trial, which is then wasted.
            if self.report_by and not self._prior and self.space.fidelity in self.space.searched:
                yield from self._propose_screening(ranked)
            yield from map(self._cube.to_params, ranked)
        yield from (self._find_nearest({}) for _ in range(_MAX_COLLISIONS))

    def _propose_screening(self, ranked: np.ndarray) -> Iterator[Params]:
        """Yield the best untried candidate with fewer epochs, if its score is very uncertain.

        The surrogate then proposes it in full only if it still looks best, and else discards it.
        """
        candidates = map(self._cube.to_params, ranked)
        params = next((p for p in candidates if _make_key(p) not in self._vectors), None)
        if params is None:
            return
        inputs = self._predict_prior(self._cube.to_vector(params)[None])[0]
        if self._model.predict(inputs)[1][0] > _SCREENING_STD_RATIO * self._model.noise_std:
            epochs = self.space.get_fidelity(params) / REDUCTION_FACTOR
            yield self._find_nearest(params | {str(self.space.fidelity): epochs})

    def _is_start(self) -> bool:
        if not (self._errors and self.space.searched):
            return True
        if self._start_count is not None:
            return len(self._vectors) < self._start_count
        return is_startup_trial(
            len(self._vectors), _LEARNED_START_COUNT if self._prior else _RANDOM_START_COUNT
        )

    def _find_nearest(self, requested: Params) -> Params:
        """Return the nearest configuration of the space. Omitted parameters are drawn at random."""
        params = {}
        for name, dimension in self.space.searched.items():
            if name not in requested:
                params[name] = dimension.from_unit(self._rng.random())
            elif isinstance(dimension, Range):
                params[name] = dimension.clip(requested[name])
            else:
                distances = [_compute_distance(v, requested[name]) for v in dimension.values]
                params[name] = dimension.values[np.argmin(distances)]
        return self.space.complete(params)

    def _rank_candidates(self) -> np.ndarray:
        """Update the surrogate, and return vectors in descending order of their acquisition."""
        cube, rng = self._cube, self._rng
        parents, best_score = self._update_model()
        if self._prior and not self.report_by and len(self._vectors) == INITIAL_TRIAL_COUNT:
            # Two scores do not reveal a kind of table that neither configuration suits, such as
            # one with many irrelevant features. The next initial configuration covers it.
            start = self._cube.to_vector(next(self._initial_params, {}))
            candidates = cube.perturb(rng, start, _CANDIDATE_COUNT)
            return candidates[np.argsort(-self._compute_acquisition(candidates, best_score))]
        candidates = np.vstack(
            [
                self._best_candidates,
                self._initial_vectors,
                cube.sample(rng, _CANDIDATE_COUNT),
                cube.mutate(rng, parents, _CANDIDATE_COUNT),
            ]
        )
        values = self._compute_acquisition(candidates, best_score)
        refined = cube.mutate(
            rng, candidates[np.argsort(-values)[:_PARENT_COUNT]], _CANDIDATE_COUNT
        )
        values = np.append(values, self._compute_acquisition(refined, best_score))
        distinct_indices = np.unique(-values, return_index=True)[1]
        ranked = np.vstack([candidates, refined])[distinct_indices]
        self._best_candidates = ranked[: _CANDIDATE_COUNT // 2]
        return ranked

    def _update_model(self) -> tuple[np.ndarray, float]:
        """Return the vectors of the best trials, and the best score on the surrogate's scale."""
        keys = sorted(self._errors, key=self._errors.__getitem__)
        scores = self._transform_errors(np.array([self._errors[key] for key in keys]))
        # The time per trial is bounded by keeping the best trials, and others at all ranks.
        if len(keys) > _MAX_OBSERVATIONS:
            half = _MAX_OBSERVATIONS // 2
            kept = np.r_[:half, np.linspace(half, len(keys) - 1, half).astype(int)]
            keys, scores = [keys[index] for index in kept], scores[kept]
        keys += [key for key in self._vectors if key not in self._errors]
        vectors = np.array([self._vectors[key] for key in keys])
        inputs = self._predict_prior(vectors)[0]
        ended = Inputs(*(array[: len(scores)] for array in inputs))
        self._model.optimize(ended, (scores - ended.prior_mean)[:, None], _OPTIMIZER_STEPS)
        self._model.condition(inputs, scores)
        return vectors[: min(_PARENT_COUNT, len(scores))], scores[0]

    def _transform_errors(self, errors: np.ndarray) -> np.ndarray:
        """Without a prior their scale is unknown, so they are replaced by normal quantiles."""
        if self._prior:
            return compress_errors(errors)
        return ndtri((rankdata(errors) - 0.5) / len(errors))

    def _predict_prior(self, vectors: np.ndarray) -> tuple[Inputs, np.ndarray]:
        features, zeros = self._cube.encode(vectors), np.zeros(len(vectors))
        if self._prior:
            return self._prior.predict(features)
        return Inputs(features, zeros, np.empty((len(vectors), 0))), zeros

    def _compute_acquisition(self, vectors: np.ndarray, best_score: float) -> np.ndarray:
        """Return the logarithm of the expected improvement, discounted for the trial's cost."""
        inputs, log_seconds = self._predict_prior(vectors)
        mean, std = self._model.predict(inputs)
        z = np.maximum((best_score - mean) / std, -30)
        improvement = std * (z * ndtr(z) + np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi))
        if not self.report_by:
            return np.log(improvement) - _TIME_EXPONENT * log_seconds
        return np.log(improvement) - _EPOCHS_EXPONENT * np.log(self._get_fidelities(vectors))

    def _get_fidelities(self, vectors: np.ndarray) -> np.ndarray:
        names, name = list(self.space.searched), self.space.fidelity
        if name not in names:
            return np.ones(len(vectors))
        fractions = vectors[:, names.index(name)].tolist()
        return np.array([self.space.searched[name].from_unit(fraction) for fraction in fractions])


def _compute_distance(value: Any, requested: Any) -> float:
    """Compare sizes by ratio, and strings by similarity, so that piecewise4 is near piecewise16."""
    if value == requested:
        return 0.0 if type(value) is type(requested) else 1e-12  # 1 and 1.0 may both be choices.
    if all(isinstance(item, int | float | list) for item in (value, requested)):
        first, second = np.sum(value), np.sum(requested)
        return float(abs(first - second) / (abs(first) + abs(second) or 1)) + 1e-9
    return 2 - SequenceMatcher(a=str(value), b=str(requested)).ratio()


def _make_key(params: Params) -> str:
    return json.dumps(params, sort_keys=True)
