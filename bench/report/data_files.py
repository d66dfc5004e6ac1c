"""Write a run's machine-readable files: summary.json, the CSV files and the Optuna journal."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd
from optuna.storages.journal import BaseJournalBackend, JournalStorage
from optuna.trial import TrialState

from bench.analysis.run import Analysis
from bench.analysis.studies import build_distributions, create_frozen_trial, create_study
from bench.analysis.tuners import compare_tuner_pairs
from bench.report.verdict import format_verdict
from bench.storage.directory import RECORD_FILES
from bench.storage.results import Results
from bench.utils.csv_output import write_csv
from bench.utils.files import format_json, write_text

_OPTUNA_STATES = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED}


def write_data_files(analysis: Analysis, output_directory: Path) -> None:
    """Write summary.json, predictions.csv, trials.csv and trials.journal."""
    results = analysis.results
    summary_path, predictions_path, trials_path, journal_path = (
        output_directory / file_name for file_name in RECORD_FILES
    )
    write_text(summary_path, format_json(_build_summary(analysis)))
    write_csv(results.predictions, predictions_path)
    trials = results.trials.drop(columns=["params", "intermediate_values"])
    params = _tabulate_params(results.trials).drop(columns="epochs", errors="ignore")
    params = params.rename(columns={name: f"{name} (parameter)" for name in trials})
    write_csv(pd.concat([trials.iloc[:, :3], params, trials.iloc[:, 3:]], axis=1), trials_path)
    write_text(journal_path, _serialize_journal(results))


def _tabulate_params(trials: pd.DataFrame) -> pd.DataFrame:
    """Return a column per parameter. One that takes both 1 and 1.0 keeps them distinct."""
    params = pd.DataFrame(list(trials["params"]), dtype=object)
    for name, column in params.items():
        if (
            column.dropna().map(repr).nunique()
            == column.infer_objects().dropna().map(repr).nunique()
        ):
            params[name] = column.infer_objects()
    return params


def _build_summary(analysis: Analysis) -> dict[str, Any]:
    info, table = analysis.results.info, analysis.results.table
    fold_rmse = analysis.fold_errors["rmse"]
    return {
        "format": info.format,
        "dataset": {
            "name": table.info.name,
            "rows": table.row_count,
            "target": table.info.target,
            "checksum": table.info.checksum,
        },
        "fits": info.fits,
        "epochs": info.epochs,
        "reference": analysis.reference,
        "recommended": analysis.recommended,
        "verdict": format_verdict(analysis),
        "methods": [
            {"name": method, **scores, "fold_rmse": fold_rmse[method].tolist()}
            for method, scores in analysis.leaderboard.to_dict("index").items()
        ],
        "pairs": _list_tuner_pairs(analysis),
        "failures": info.failures,
        "budget_share": info.budget_fraction,
        "searches": analysis.results.searches.to_dict("records"),
        "settings": {"tuners": info.tuners, **asdict(info.settings)},
        "versions": info.versions,
    }


def _list_tuner_pairs(analysis: Analysis) -> list[dict[str, Any]]:
    """Return the pairwise tuner comparisons with the same keys as in arena.json."""
    return [
        {
            "a": pair.first,
            "b": pair.second,
            "on": "outer",
            "p": pair.p,
            "winner": None if pair.winner == "undecided" else pair.winner,
        }
        for pair in compare_tuner_pairs(analysis).itertuples()
    ]


class _InMemoryJournalBackend(BaseJournalBackend):
    """Keeps the journal in memory, because Optuna's file backend syncs the disk for every trial."""

    def __init__(self) -> None:
        self.entries: list[dict[str, Any]] = []

    def read_logs(self, log_number_from: int) -> list[dict[str, Any]]:
        return self.entries[log_number_from:]

    def append_logs(self, logs: list[dict[str, Any]]) -> None:
        self.entries += logs


def _serialize_journal(results: Results) -> str:
    """Return the text of an Optuna journal that has one study per search."""
    backend = _InMemoryJournalBackend()
    results_by_model = {
        model: results.select_searches(model) for model in ["", *results.model_spaces]
    }
    distributions_by_model = {
        model: build_distributions(model_results.space, model_results.trials)
        for model, model_results in results_by_model.items()
    }
    storage = JournalStorage(backend)
    for (tuner, split), trials in results.trials.groupby(["tuner", "split"], sort=False):
        study = create_study(storage=storage, study_name=f"{tuner}, split {split}")
        model_distributions = distributions_by_model[results.get_custom_model_name(str(tuner))]
        for trial in trials.itertuples():
            state = _OPTUNA_STATES.get(trial.state, TrialState.FAIL)
            frozen_trial = create_frozen_trial(
                trial.params,
                {"complete": trial.inner_score, "pruned": trial.reported_score}.get(trial.state),
                model_distributions,
                state=state,
                intermediate_values=trial.intermediate_values,
                user_attrs={"seconds": trial.seconds},
            )
            study.add_trial(frozen_trial)
    return "".join(f"{json.dumps(entry)}\n" for entry in backend.entries)
