"""A network as a learner."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self, cast

import numpy as np

from bench.config.names import NETWORK
from bench.config.space import Params
from bench.data.splitting.splits import FULL_TRAINING_SET, Split
from bench.models.base import BaggedLearner, FailureKind, FitFailure, FitResult
from bench.models.neural import numba_engine
from bench.models.neural.compilation import load_engine
from bench.models.neural.cost import estimate_fit_seconds, estimate_nominal_fit_seconds
from bench.models.neural.fit_cache import NetworkCache
from bench.models.neural.job import TrainedWeights, TrainingJob
from bench.models.neural.memory import check_memory
from bench.models.neural.predictor import Network
from bench.models.neural.sparse_inputs import SparseInputs
from bench.models.neural.spec import NetworkSpec
from bench.models.neural.whitening import MAX_WHITENED_FEATURES, NO_WHITENING, Whitening
from bench.models.preprocessing import fit_feature_map
from bench.models.workload import Workload
from bench.utils.clocks import get_cpu_time
from bench.utils.seeds import derive_seed

# A paused fit holds its inputs, and this many copies of its weights.
_WEIGHT_COPIES = 5


@dataclass(frozen=True)
class NetworkLearner(BaggedLearner):
    """The class itself is the `LearnerFamily` of networks."""

    spec: NetworkSpec

    precision = np.float32
    is_storable = True
    check_memory = staticmethod(check_memory)

    @classmethod
    def create_learner(cls, params: Params) -> Self:
        return cls(NETWORK, NetworkSpec.from_params(params), params=params)

    @staticmethod
    def make_continuation(earlier: Params, later: Params) -> Params:
        return later | {"restarts": [*earlier.get("restarts", []), earlier["epochs"]]}

    @property
    def key(self) -> str:
        return self.spec.key

    def estimate_seconds(self, workload: Workload, row_count: int) -> float:
        engine = workload.settings.engine
        return estimate_fit_seconds(self.spec.last_stage, workload.data, row_count, engine)

    def estimate_nominal_seconds(self, workload: Workload, row_count: int) -> float:
        return estimate_nominal_fit_seconds(self.spec.last_stage, workload.data, row_count)

    def fit(self, workload: Workload, split: Split, fold: int) -> FitResult:
        cache = workload.get_cached("networks", NetworkCache)
        learner = replace(self, stop_epoch=None)
        key = (learner, split.name, fold)
        if result := cache.get(key):
            return result
        if (training := cache.pop(("paused", key))) is None:
            earlier = None
            if earlier_spec := self.spec.before_last_stage:
                earlier = replace(learner, spec=earlier_spec).fit(workload, split, fold)
            if earlier and earlier.failure:
                return earlier
            training = _Training(learner, earlier, workload, split, fold)
        result = training.run(self.stop_epoch)
        weight_bytes = cast(Network, result.predictor).weights.nbytes
        if result.failure or len(result.training_loss) == self.spec.epochs:
            cache.put(key, result, weight_bytes + 3 * result.training_loss.nbytes)
        else:
            cache.put(
                ("paused", key), training, _WEIGHT_COPIES * weight_bytes + training.input_bytes
            )
        return result

    def predict_by_epoch(
        self, workload: Workload, split: Split, fold: int, rows: np.ndarray
    ) -> tuple[np.ndarray, float]:
        """Fit, and return the (completed epochs, rows) predictions and the CPU seconds."""
        earlier, predictions, seconds = None, np.empty((0, len(rows))), 0.0
        if earlier_spec := self.spec.before_last_stage:
            learner = replace(self, spec=earlier_spec)
            predictions, seconds = learner.predict_by_epoch(workload, split, fold, rows)
            if (earlier := learner.fit(workload, split, fold)).failure:
                return predictions, seconds
        training = _Training(self, earlier, workload, split, fold, rows)
        seconds = training.run(None).seconds
        return np.vstack([predictions, training.get_epoch_predictions()]), seconds


class _Training:
    """The last stage of one fit, which can be paused after any epoch."""

    def __init__(
        self,
        learner: NetworkLearner,
        earlier: FitResult | None,
        workload: Workload,
        split: Split,
        fold: int,
        monitored_rows: np.ndarray | None = None,
    ) -> None:
        """`monitored_rows` are predicted after each epoch, in place of the validation rows."""
        self._learner, self._earlier, self._workload, self._fold = learner, earlier, workload, fold
        spec, is_compiled = learner.spec, workload.settings.engine == "numba"
        # CPU time excludes waiting for a core, but also the threads that Keras works on.
        self._clock = get_cpu_time if is_compiled else time.perf_counter
        load_engine()
        start = self._clock()
        rows, self._validation_rows = split.get_fold_indices(fold)
        data = workload.fit_encoders(rows).data
        if monitored_rows is not None:
            self._validation_rows = monitored_rows
        self._features = features = workload.get_cached(
            (split.name, fold, "features", spec.scaler),
            lambda: fit_feature_map(data, rows, spec.scaler),
        )
        self._target_map = workload.get_cached(
            (split.name, fold, "target", spec.target_scaler),
            lambda: workload.fit_metric_target_map(rows, spec.target_scaler),
        )
        self._whitening = whitening = NO_WHITENING
        if spec.scaler == "whitened" and len(features.source_indices) <= MAX_WHITENED_FEATURES:
            self._whitening = whitening = workload.get_cached(
                (split.name, fold, "whitening"),
                lambda: Whitening.fit(features.transform_numeric(data, rows)),
            )
        sparse = SparseInputs.from_feature_map(features) if is_compiled and spec.layers else None

        def transform(rows: np.ndarray) -> np.ndarray:
            inputs = (
                sparse.transform(features, data, rows) if sparse else features.transform(data, rows)
            )
            return whitening.apply(inputs)

        initial_weights = None
        if earlier:
            weights = cast(Network, earlier.predictor).weights
            initial_weights = whitening.invert().merge_into_weights(spec, features.width, weights)
        validates = (learner.curve_kind or monitored_rows is not None) and len(
            self._validation_rows
        )
        job = TrainingJob(
            spec.last_stage,
            transform(rows),
            workload.scale_target(self._target_map, rows),
            seed=derive_seed(workload.settings.seed, split.name, fold, learner.fit_key),
            validation_inputs=transform(self._validation_rows) if validates else None,
            initial_weights=initial_weights,
            sample_weight=workload.compute_training_weights(rows).astype(np.float32),
            sparse_inputs=sparse,
            cancelled=workload.cancelled,
        )
        self.input_bytes = 2 * job.inputs.nbytes
        self._train = (
            numba_engine.start_training(job) if is_compiled else _start_keras_training(job)
        )
        self._curve = np.empty(0)
        self._seconds = self._clock() - start

    def run(self, stop_epoch: int | None) -> FitResult:
        """Train at least up to `stop_epoch`, or to the end."""
        start, spec, earlier = self._clock(), self._learner.spec, self._earlier
        earlier_epochs = len(earlier.training_loss) if earlier else 0
        trained = self._train((stop_epoch or spec.epochs) - earlier_epochs)
        weights = self._whitening.merge_into_weights(spec, self._features.width, trained.weights)
        self._outputs = trained.validation_outputs
        if self._learner.curve_kind and len(outputs := self._outputs[len(self._curve) :]):
            self._curve = np.append(self._curve, self._score_epochs(outputs))
        self._seconds += self._clock() - start
        # On an inner fold, an earlier trial was charged for the earlier stages.
        uncharged = earlier if self._fold == FULL_TRAINING_SET else None
        return FitResult(
            Network(spec, self._features, self._target_map, weights),
            self._seconds + (uncharged.seconds if uncharged else 0),
            FitFailure(FailureKind.DIVERGED, trained.divergence) if trained.divergence else None,
            len(trained.training_loss) + (uncharged.epochs if uncharged else 0),
            np.append(earlier.training_loss if earlier else [], trained.training_loss),
            np.append(earlier.validation_curve if earlier else [], self._curve),
        )

    def get_epoch_predictions(self) -> np.ndarray:
        outputs, data = self._outputs.astype(float), self._workload.data
        return self._target_map.inverse_transform(outputs, data, self._validation_rows)

    def _score_epochs(self, outputs: np.ndarray) -> np.ndarray:
        """Return one value per row of the (epochs, validation rows) `outputs`."""
        workload, rows = self._workload, self._validation_rows
        if self._learner.curve_kind == "loss":
            target = workload.scale_target(self._target_map, rows)
            return numba_engine.compute_losses(self._learner.spec, outputs, target)
        return workload.compute_errors_by_epoch(self._target_map, rows, outputs)


def _start_keras_training(job: TrainingJob) -> Callable[[int], TrainedWeights]:
    from bench.models.neural import keras_engine  # TensorFlow takes seconds to import.

    return lambda epoch_count: keras_engine.train(job)  # It cannot pause.
