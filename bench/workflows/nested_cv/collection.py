"""Fit the final models of an experiment whose searches are over, and collect its `Results`."""

import time

import numpy as np
import pandas as pd

from bench.config.names import BLEND, ENSEMBLE, NETWORK, PREDICTION_COLUMNS
from bench.data.table import Table
from bench.models.base import FitError
from bench.models.model import Model
from bench.search.experiment import Experiment
from bench.storage.database import FORMAT
from bench.storage.results import (
    LOSS_CURVE_COLUMNS,
    SEARCH_COLUMNS,
    Method,
    MethodKind,
    Results,
    RunInfo,
)
from bench.workflows.planning import RunPlan
from bench.workflows.provenance import describe_machine, get_versions

_ENSEMBLE_DESCRIPTIONS = {
    ENSEMBLE: "a weighted mean of trials from all the tuners, shrunk towards best_linear where "
    "they gain little",
    BLEND: "a weighted mean of the ensemble, boosted trees, extra trees, linear and quadratic "
    "regression, and any custom models",
}


def collect_results(
    experiment: Experiment, plan: RunPlan, table: Table, command: str, start_time: float
) -> Results:
    """`start_time` is when the invocation began, on the clock of `time.monotonic`."""
    experiment.evaluate_replicas()
    models = _fit_final_models(experiment)
    network_methods = [
        name for name in (ENSEMBLE, *(r.name for r in plan.recipes)) if name in models
    ]
    exported = next(iter(network_methods), None)
    loss_curves = pd.DataFrame(columns=LOSS_CURVE_COLUMNS)
    if exported:
        members = experiment.get_members(exported, experiment.final_split)
        networks = [member for member in members if member.learner.name == NETWORK]
        best = min(networks, key=lambda member: member.inner_score)
        loss_curves = experiment.refitter.record_loss_curves(best)
    methods = _describe_methods(experiment)
    epochs = [count for count in experiment.evaluator.epochs_by_fit.values() if count]
    epochs += [
        plan.space.get_fidelity(member.params)
        for name in network_methods
        for member in models[name].networks
        for _ in member.predictors
    ]
    splits = [
        (s.name, s.repeat, s.fold, len(s.train), len(s.test)) for s in experiment.outer_splits
    ]
    return Results(
        table=table,
        space=plan.space,
        predictions=_tabulate_predictions(experiment, table, methods),
        splits=pd.DataFrame(splits, columns=["split", "repeat", "fold", "train_rows", "test_rows"]),
        trials=experiment.tabulate_trials(),
        searches=_tabulate_searches(experiment),
        models=models,
        loss_curves=loss_curves,
        model_spaces={model.name: model.space for model in plan.models if model.space},
        info=RunInfo(
            format=FORMAT,
            settings=plan.settings,
            tuners=tuple(plan.tuners),
            methods=tuple(methods),
            failures=experiment.failures,
            fits=len(epochs),
            epochs=sum(epochs),
            budget_fraction=experiment.budget_fraction,
            exported=exported,
            explained=None,
            models={model.name: model.fingerprint for model in plan.models},
            command=command,
            seconds=time.monotonic() - start_time,
            versions=get_versions(),
            machine=describe_machine(),
        ),
    )


def _fit_final_models(experiment: Experiment) -> dict[str, Model]:
    """Fit every method on all rows. A method that fails now has no score."""
    names = [name for name in experiment.fixed if name not in experiment.failures]
    names += experiment.search_names + experiment.ensemble_names
    for name in names:  # Submit all fits before waiting for any.
        members = experiment.get_members(name, experiment.final_split)
        experiment.refitter.submit_members(members, only_storable=True)
    models = {}
    for name in names:
        try:
            models[name] = experiment.fit_model(name)
        except FitError as error:
            experiment.failures[name] = f"{error.failure.message}, on all rows"
    return models


def _describe_methods(experiment: Experiment) -> list[Method]:
    def describe(name: str, kind: MethodKind, description: str) -> Method:
        seconds = [experiment.get_training_seconds(name, s) for s in experiment.outer_splits]
        return Method(name=name, kind=kind, seconds=float(np.mean(seconds)), note=description)

    methods = [describe(n, m.kind, m.description) for n, m in experiment.fixed.items()]
    for name in experiment.search_names:
        method = experiment.plan.searched[name]
        noun = f"configuration of {method.model_name}" if method.model_name else "network"
        methods.append(describe(name, "search", f"the best {noun} that {method.tuner.name} found"))
    methods += [
        describe(n, "ensemble", _ENSEMBLE_DESCRIPTIONS[n]) for n in experiment.ensemble_names
    ]
    return [method for method in methods if method.name not in experiment.failures]


def _tabulate_predictions(
    experiment: Experiment, table: Table, methods: list[Method]
) -> pd.DataFrame:
    frames = []
    for split in experiment.outer_splits:
        values = (split.test, split.repeat, split.fold, table.target[split.test])
        columns = dict(zip(PREDICTION_COLUMNS, values, strict=True))
        columns |= {m.name: experiment.predict_test_rows(m.name, split) for m in methods}
        frames.append(pd.DataFrame(columns))
    return pd.concat(frames).sort_values(["repeat", "row"], ignore_index=True)


def _tabulate_searches(experiment: Experiment) -> pd.DataFrame:
    rows = [
        {
            "tuner": name,
            "split": split_name,
            "multi_fidelity": search.traits.multi_fidelity,
            "trials": len(search.trials),
            "repeated": sum(trial.is_repeat for trial in search.trials),
            "epochs": round(sum(trial.charged_epochs for trial in search.trials)),
            "seconds": search.seconds,
            "thinking_seconds": sum(trial.overhead_seconds for trial in search.trials),
            "stop": str(search.stop_reason),
        }
        for (name, split_name), search in experiment.searches.items()
    ]
    return pd.DataFrame(rows, columns=SEARCH_COLUMNS)
