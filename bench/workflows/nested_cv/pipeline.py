"""One table from end to end: table, experiment, store, analysis, report."""

import sys
import time
import warnings
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from functools import partial

from bench.analysis.custom_metric import add_metric_errors
from bench.analysis.run import Analysis
from bench.config.names import NETWORK
from bench.config.source import Source
from bench.data.loader import load_table
from bench.data.splitting.splits import Splitter
from bench.errors import InputError, RunError, format_option
from bench.models.custom.parsing import prepare_models
from bench.models.estimators import PredictionError
from bench.models.neural.compilation import load_engine
from bench.models.neural.learner import NetworkLearner
from bench.report.outputs import write_outputs
from bench.search.experiment import Experiment
from bench.search.search import StopReason
from bench.search.setup import Setup
from bench.storage.directory import MODEL_FILE, RunStore
from bench.storage.identity import compute_identity
from bench.storage.results import Results
from bench.utils.formatting import format_count, format_duration, format_list
from bench.utils.keras_import import check_backend
from bench.utils.process import use_single_threaded_libraries
from bench.utils.progress import Reporter
from bench.workflows.command import format_command_line
from bench.workflows.forecast import forecast_run
from bench.workflows.nested_cv.collection import collect_results
from bench.workflows.nested_cv.importance import add_importance
from bench.workflows.nested_cv.keras_export import KerasExporter
from bench.workflows.nested_cv.unseen_values import score_unseen_values
from bench.workflows.options import RunOptions
from bench.workflows.planning import make_plan
from bench.workflows.startup import KERAS_IMPORT_SECONDS, has_time_for_keras
from bench.workflows.time_limit import Schedule, make_schedule


class Pipeline:
    def __init__(self, source: Source, options: RunOptions) -> None:
        """Raise `InputError` for invalid input, before any directory is touched."""
        table, models = prepare_models(options.models, load_table(source), source, options.metric)
        self._command = format_command_line("run", [source], options)
        options = replace(options, models=models)
        self.plan = plan = make_plan(options, table)
        model_names = [model.name for model in plan.models]
        self.identity = compute_identity(
            table, plan.settings, plan.tuners, plan.space, plan.recipes, model_names
        )
        self.identity |= {
            "space.racing": plan.space.racing,
            "space.search_rows": plan.space.search_rows,
        }
        self.deferred_error: InputError | RunError | None = None
        """What `run` could not do, although it wrote the reports. The caller must raise it."""
        self._options = options
        has_networks = bool((options.networks and plan.tuners) or plan.recipes)
        self._exports = options.export and has_networks and has_time_for_keras(options)
        check_backend(self._list_keras_uses())
        splitter = Splitter(table, plan.settings)
        self._splits = [*splitter.make_outer_splits(), splitter.make_final_split()]
        self._setup = Setup(table, plan, self._splits, options.jobs, options.scheduler)
        if any(split.has_inner_sample for split in self._setup.workload.splits.values()):
            table = table.with_notes(
                f"The inner folds use a sample of {plan.search_rows:,} training rows. The selected "
                "models are trained on all of them."
            )
        self.table = table
        for recipe in plan.recipes:
            self._setup.check_memory(NetworkLearner, recipe, retained_count=1)
        self._reporter = Reporter(quiet=not options.progress)
        self._log_inputs()

    def run(self, store: RunStore, deadline: float | None) -> Analysis:
        """`deadline` is on the clock of `time.monotonic`."""
        directory, stored = store.directory, store.read()
        model_path = directory / MODEL_FILE
        has_keras_tuner = any(tuner.needs_keras for tuner in self.plan.tuners.values())
        with KerasExporter(preload=self._exports and not has_keras_tuner) as exporter:
            if stored and self._is_complete(stored):
                self._reporter.log(f"{self.table.info.name}: the stored run is complete.")
                results = stored
            else:
                results = self._run_experiment(store, stored, deadline)
            if results is not stored:
                if not stored or _identify_export(stored) != _identify_export(results):
                    model_path.unlink(missing_ok=True)  # It holds the earlier model.
                store.write(results)
            export, has_model_file = None, model_path.is_file()
            if self._exports and results.info.exported:
                export, has_model_file = exporter.submit(results, model_path), True
            analysis = Analysis(replace(results, has_model_file=has_model_file))
            with use_single_threaded_libraries():
                write_outputs(analysis, directory)
                if export and (error := export.exception()):
                    self._defer_export_error(error, store)
                    analysis = Analysis(replace(results, has_model_file=model_path.is_file()))
                    write_outputs(analysis, directory)
        if self._options.strict and results.info.failures and not self.deferred_error:
            failures = " ".join(
                f"{n} failed: {reason}." for n, reason in results.info.failures.items()
            )
            self.deferred_error = RunError(
                f"{failures} The other results and the reports are in {directory}."
            )
        return analysis

    def _log_inputs(self) -> None:
        table, log = self.table, self._reporter.log
        features = format_count(table.features.shape[1], "feature")
        log(f"{table.info.name}: {table.row_count:,} rows, {features}, target {table.info.target}")
        for note in table.info.notes:
            log(f"  {note}")
        for name, reason in self.plan.skipped_searches.items():
            log(f"  Skipped the tuner {name}: {reason}.")

    def _list_keras_uses(self) -> list[str]:
        uses = [
            f"the tuner {name} (see {format_option('tuners')})"
            for name, tuner in self.plan.tuners.items()
            if tuner.needs_keras
        ]
        if self.plan.settings.engine == "keras":
            uses.append(format_option("engine", "keras"))
        if self._exports:
            uses.append(f"{MODEL_FILE} ({format_option('export', False)})")
        return uses

    def _defer_export_error(self, error: BaseException, store: RunStore) -> None:
        self.deferred_error = RunError(
            f"Could not write {store.directory / MODEL_FILE} ({type(error).__name__}: {error}). "
            f"The results are stored, `predict` works, and the reports are in {store.directory}. "
            "Repeat the command to retry the export."
        )
        self.deferred_error.__cause__ = error

    def _is_complete(self, stored: Results) -> bool:
        plan, info = self.plan, stored.info
        # Only a replay can tell whether custom code, or the arguments behind a label, changed.
        is_builtin = all(t.source == name and not t.arguments for name, t in plan.tuners.items())
        is_reduced = stored.table.info.notes != self.table.info.notes  # By a time limit.
        is_finished = info.budget_fraction == 1 and not (info.failures or is_reduced)
        is_same = info.settings == plan.settings and info.tuners == tuple(plan.tuners)
        return is_builtin and is_finished and is_same and not (plan.models or info.models)

    def _run_experiment(
        self, store: RunStore, stored: Results | None, deadline: float | None
    ) -> Results:
        start_time = time.monotonic()
        schedule = None if deadline is None else self._apply_time_limit(deadline)
        with (
            self._setup.open_experiment(store.fits, self._reporter.log_compilation) as experiment,
            self._reporter.show_progress(self.table.info.name) as report_progress,
        ):

            def log_forecast(prerequisite: Future[None]) -> None:
                if not prerequisite.exception():
                    self._log_forecast(experiment)

            experiment.evaluator.get_prerequisite(NETWORK).add_done_callback(log_forecast)
            if schedule:
                schedule.run_searches(experiment, report_progress)
            else:
                experiment.run_searches(None, report_progress)
            if stored and self._is_less_complete(experiment, stored):
                return stored
            results = collect_results(experiment, self.plan, self.table, self._command, start_time)
            results = add_metric_errors(results)
            analysis = Analysis(results)
            method = analysis.recommended
            if method != analysis.constant_baseline:
                is_allowed = schedule.allows_refits if schedule else lambda: True
                error = analysis.get_error(method)
                score = score_unseen_values(results, experiment, method, error, is_allowed)
                info = results.info.model_copy(update={"unseen_value_score": score})
                results = replace(results, info=info)
            with suppress(PredictionError):  # A custom model may reject an inner fold's rows.
                results = add_importance(results, experiment, method)
        if schedule and (note := schedule.describe_reductions()):
            results = replace(results, table=results.table.with_notes(note))
        return results

    def _apply_time_limit(self, deadline: float) -> Schedule:
        """Replace the plan and the splits with the largest ones that end by `deadline`."""
        table, options, settings = self.table, self._options, self.plan.settings
        options = replace(options, trials=settings.trials, folds=settings.folds)
        if options.tuners is None and not has_time_for_keras(options):
            names = tuple(name for name, spec in self.plan.tuners.items() if not spec.needs_keras)
            options = replace(options, tuners=names or None)
        load_engine(self._reporter.log_compilation)  # The forecast measures the engine's speed.
        needs_keras = self._exports or any(t.needs_keras for t in self.plan.tuners.values())
        is_importing = needs_keras and has_time_for_keras(options) and "keras" not in sys.modules
        schedule = make_schedule(
            partial(make_plan, options, table),
            self._setup,
            self._splits,
            deadline,
            extra_seconds=KERAS_IMPORT_SECONDS if is_importing else 0.0,
        )
        skipped = [name for name in self.plan.tuners if name not in schedule.plan.tuners]
        if skipped:
            schedule.reductions.append(f"{format_list(skipped)} is skipped, since it imports Keras")
        if options.export and not has_time_for_keras(options):
            self._reporter.log(f"The time limit is too short to import Keras for {MODEL_FILE}.")
        for message in (schedule.describe_reductions(), schedule.describe_overrun()):
            if message:
                self._reporter.log(message)
        if not options.progress and (message := schedule.describe_overrun()):
            warnings.warn(message, UserWarning, stacklevel=2)
        self.plan, splits = schedule.plan, schedule.select_splits(self._splits)
        self._setup = Setup(table, self.plan, splits, options.jobs, options.scheduler)
        return schedule

    def _is_less_complete(self, experiment: Experiment, stored: Results) -> bool:
        regressions = _list_regressions(experiment, stored)
        omitted = [n for n in stored.info.get_method_names("search") if n not in self.plan.searched]
        if omitted and self._options.time_limit is None:
            regressions.append(f"This command omits {format_list(omitted)}")
        if regressions:
            self.deferred_error = InputError(
                f"{'; '.join(regressions)}. The stored results of {self.table.info.name} are more "
                "complete, so they and their model were kept. Correct the cause and repeat the "
                f"command, or choose another {format_option('out')}."
            )
            return True
        trial_count = self.plan.settings.count_trials_within(experiment.budget_fraction)
        row_count = sum(len(split.train) for split in experiment.outer_splits)
        is_smaller = (row_count, trial_count) < (
            stored.splits["train_rows"].sum(),
            stored.info.trials_reached,
        )
        if is_smaller or omitted:
            self._reporter.log(
                "The time limit ended the new searches before they reached the stored results, so "
                "those were kept. Repeat the command to resume."
            )
            return True
        return False

    def _log_forecast(self, experiment: Experiment) -> None:
        log, plan, workload = self._reporter.log, self.plan, experiment.evaluator.workload
        if not (worker_count := experiment.evaluator.executor.worker_count):
            log("The cluster has no workers yet. Waiting for them.")
            return
        forecast = forecast_run(plan, workload, worker_count, bool(self._list_keras_uses()))
        if self._options.time_limit is None:
            duration, threads = (
                format_duration(forecast.seconds),
                format_count(worker_count, "thread"),
            )
            log(
                f"Without stored trials, this is likely to take about {duration} on {threads}, and "
                f"{max(forecast.disk_bytes / 1e6, 1):,.0f} MB of disk."
            )
            for name, seconds in forecast.keras_seconds.items():
                log(f"  {name} trains in Keras, which adds about {format_duration(seconds)}.")
        if unknown := [model.name for model in plan.models if not model.uses_keras]:
            log(f"  The cost of {format_list(unknown)} is not known in advance.")


def _list_regressions(experiment: Experiment, stored: Results) -> list[str]:
    """Describe the methods that now have fewer results than are stored, as edited ones may."""
    finished = stored.info.get_method_names("search") + stored.info.get_method_names("model")
    regressions = {
        name: f"{name} failed: {reason}"
        for name, reason in experiment.failures.items()
        if name in finished
    }
    stored_counts = stored.searches.set_index(["tuner", "split"])["trials"]
    for (name, split_name), search in experiment.searches.items():
        is_comparable = name in finished and not experiment.plan.searched[name].model_name
        if is_comparable and search.stop_reason == StopReason.SPACE_EXHAUSTED:
            count, stored_count = len(search.trials), stored_counts[name, split_name]
            if count < stored_count:
                trials = format_count(count, "trial")
                regressions.setdefault(
                    name, f"{name} stopped after {trials}, and had {stored_count:,}"
                )
    return list(regressions.values())


def _identify_export(results: Results) -> list[object]:
    """Return what, within one run directory, determines every weight of the exported model."""
    name = results.info.exported
    members = results.models[name].members if name else ()
    sample_notes = results.table.info.notes
    return [sample_notes, *((m.params, m.weight, len(m.predictors)) for m in members)]
