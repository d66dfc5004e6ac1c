"""Refit the models that a run directory has no weights for, and check them against its scores."""

from dataclasses import replace
from typing import Any

import joblib
import numpy as np

from bench.config.metrics import compute_error
from bench.config.names import BLEND
from bench.data.splitting.splits import FULL_TRAINING_SET, Split, Splitter
from bench.errors import InputError, format_option
from bench.execution.base import Executor
from bench.execution.factory import open_executor
from bench.models.base import FitError, Learner, Predictor
from bench.models.custom.learner import CustomModel
from bench.models.custom.parsing import load_models
from bench.models.model import Member, Model
from bench.models.workload import Workload
from bench.search.fitting import fit_fold
from bench.search.sampling import restore_outer_splits
from bench.storage.legacy_baselines import prepare_baseline_refit
from bench.storage.legacy_conversion import convert_baseline
from bench.storage.results import Results

# A refit may differ by this fraction of the method's error. Another CPU's rounding is far less.
_TOLERANCE = 0.01
# An unseeded model may differ from its stored predictions by this multiple of two refits' distance.
_MAX_NOISE_RATIO = 2


def refit_baseline(results: Results, name: str) -> Predictor:
    """Fit a baseline on all training rows, and check a refit of the first outer split."""
    splits = _make_splits(results)
    learner, workload = prepare_baseline_refit(results, name, splits)
    with open_executor(workload, len(splits)) as executor:
        futures = [executor.submit(fit_fold, learner, s.name, FULL_TRAINING_SET) for s in splits]
        first, final = (convert_baseline(future.result().predictor) for future in futures)
    if not _matches_first_split(results, name, first.predict(workload.data, splits[0].test)):
        versions = ", ".join(
            f"{n} {results.info.versions[n]}" for n in ("tunebench", "scikit-learn")
        )
        raise InputError(
            f"{name} has to be refitted, and here that gives another model than the one that was "
            f"scored, with {versions}. Install those, run again into a new "
            f"directory{_suggest_stored_methods(results)}."
        )
    return final


def refit_custom_members(results: Results, method: str, specs: list[Any]) -> Model:
    """Return the stored model of `method`, with its custom members fitted on all training rows."""
    table, settings, members = results.table, results.info.settings, results.models[method].members
    passed = {m.name: m for m in load_models(specs, table, settings.metric)}
    models = {
        member.name: _get_custom_model(results, method, member.name, passed)
        for member in members
        if not member.predictors
    }
    first_split, final_split = splits = _make_splits(results)
    workload = Workload.from_table(table, splits, settings)
    with open_executor(workload, joblib.cpu_count()) as executor:
        for name, model in models.items():
            # A different fingerprint proves nothing: it may be from another version, or unique.
            if model.fingerprint != results.info.models[name]:
                _check_custom_model(results, model, executor, workload, first_split)

        def refit(member: Member) -> Member:
            learner = models[member.name].create_learner(member.params)
            folds = (
                (FULL_TRAINING_SET,)
                if method == BLEND
                else learner.get_prediction_folds(final_split)
            )
            return replace(member, predictors=_fit_folds(executor, learner, final_split, folds))

        return Model(tuple(m if m.predictors else refit(m) for m in members))


def _make_splits(results: Results) -> list[Split]:
    """Return the first outer split and the final one."""
    splitter = Splitter(results.table, results.info.settings)
    return [restore_outer_splits(results)[0], splitter.make_final_split()]


def _fit_folds(
    executor: Executor, learner: Learner, split: Split, folds: tuple[int, ...]
) -> tuple[Predictor, ...]:
    futures = [executor.submit(fit_fold, learner, split.name, fold) for fold in folds]
    try:
        return tuple(future.result().predictor for future in futures)
    except FitError as error:
        raise InputError(f"The model {learner.name} failed: {error.failure.message}.") from None


def _get_custom_model(
    results: Results, method: str, name: str, passed: dict[str, CustomModel]
) -> CustomModel:
    if name not in passed:
        raise InputError(
            f"{method} needs your model {name}, and a run directory holds no code. Pass it again "
            f"under that name, with {format_option('models')}{_suggest_stored_methods(results)}.",
            "models",
        )
    return replace(passed[name], space=results.model_spaces.get(name))


def _check_custom_model(
    results: Results, model: CustomModel, executor: Executor, workload: Workload, split: Split
) -> None:
    """Refit `model` on the first outer split, and reject it unless it predicts what is stored."""
    method, params = model.name, {}
    if model.space is not None:
        method = results.select_searches(model.name).info.get_method_names("search")[0]
        trials = results.trials.query("tuner == @method and split == @split.name")
        params = trials.at[trials["inner_score"].idxmin(), "params"]
    learner = model.create_learner(params)

    def predict_test_rows() -> np.ndarray:
        predictors = _fit_folds(executor, learner, split, learner.get_prediction_folds(split))
        return np.mean([p.predict(workload.data, split.test) for p in predictors], axis=0)

    predicted = predict_test_rows()
    if _matches_first_split(results, method, predicted):
        return
    noise = compute_error("rmse", predicted, predict_test_rows())
    if not _matches_first_split(results, method, predicted, _MAX_NOISE_RATIO * noise):
        raise InputError(
            f"The model {model.name} is not the one that was scored: refitted on an outer fold, it "
            "gives other predictions. Its settings, its code or its library's version differ. "
            f"Pass that one, run again{_suggest_stored_methods(results)}.",
            "models",
        )


def _matches_first_split(
    results: Results, method: str, predicted: np.ndarray, min_tolerance: float = 0.0
) -> bool:
    """Return whether `predicted` equals the stored predictions of `method` on the first split."""
    rows = results.predictions.query(f"repeat == 0 and fold == {results.splits['fold'].iloc[0]}")
    expected = rows[method].to_numpy()
    tolerance = _TOLERANCE * compute_error("rmse", rows["target"].to_numpy(), expected)
    tolerance = max(tolerance, 1e-6 * float(np.std(results.table.target)), min_tolerance)
    return compute_error("rmse", expected, predicted) <= tolerance


def _suggest_stored_methods(results: Results) -> str:
    stored = [name for name, model in results.models.items() if model.can_predict]
    return f", or use a stored method: {', '.join(stored)}" if stored else ""
