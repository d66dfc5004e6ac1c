"""The results of a finished run, which the analysis, the reports and the export read."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import pandas as pd
from pydantic import BaseModel

from bench.config.names import BEST_LINEAR
from bench.config.settings import Settings
from bench.config.space import Space
from bench.data.encoding import Schema
from bench.data.table import Table
from bench.models.effects import EFFECT_COLUMNS
from bench.models.model import Model
from bench.models.preprocessing import infer_target_bounds
from bench.models.trend import NO_TREND, Trend

MethodKind = Literal["baseline", "recipe", "model", "search", "ensemble"]

TRIAL_COLUMNS = [
    "tuner",
    "split",
    "number",
    "params",
    "state",
    "cause",
    "repeated",
    "inner_score",
    "outer_score",
    "epochs",
    "seconds",
    "thinking_seconds",
    "added_epochs",
    "reported_score",
    "intermediate_values",
]
LOSS_CURVE_COLUMNS = ["fold", "epoch", "training", "validation"]
IMPORTANCE_COLUMNS = ["feature", "fold", "increase"]
SEARCH_COLUMNS = [
    "tuner",
    "split",
    "multi_fidelity",
    "trials",
    "repeated",
    "epochs",
    "seconds",
    "thinking_seconds",
    "stop",
]


class Method(BaseModel, frozen=True):
    """A row of the leaderboard."""

    name: str
    kind: MethodKind
    seconds: float
    """The mean single-core training time per outer split. For a tuner, that of all trials."""
    note: str = ""
    """A short description of the method."""


class UnseenValueScore(BaseModel, frozen=True):
    """The recommended method's error on rows whose value of `column` is not in its training set."""

    column: str
    error: float


class RunInfo(BaseModel, frozen=True):
    """The metadata of a finished run."""

    format: int
    """The store format in which the run was written."""
    settings: Settings
    tuners: tuple[str, ...]
    """All requested tuners, including those that failed."""
    methods: tuple[Method, ...]
    """The methods that have predictions."""
    failures: dict[str, str]
    """The failure reason of each tuner and recipe that has no predictions."""
    fits: int
    """The number of distinct networks trained."""
    epochs: int
    """The total epochs of those networks."""
    budget_fraction: float
    """The fraction of its budget that every search received: below 1 after a time limit."""
    exported: str | None
    """The method that `model.keras` contains: `ensemble`, or without a search the first recipe."""
    explained: str | None
    """The method that `Results.importance` and `Results.effects` describe."""
    models: dict[str, str]
    """The fingerprint of each custom model, by name."""
    command: str
    """The command line that reproduces the run; empty if the table was a DataFrame."""
    seconds: float
    """The wall time of the latest invocation, excluding the reports."""
    versions: dict[str, str]
    machine: str
    unseen_value_score: UnseenValueScore | None = None
    reference: str = BEST_LINEAR
    """The baseline that gains are measured against."""

    def get_method_names(self, kind: str) -> list[str]:
        return [method.name for method in self.methods if method.kind == kind]

    @property
    def trials_reached(self) -> int:
        """The trial budget of each search, after any reduction by a time limit."""
        return (
            self.settings.count_trials_within(self.budget_fraction)
            if self.get_method_names("search")
            else 0
        )


@dataclass(frozen=True)
class Results:
    """Everything that is stored about a finished run, except the cache of fits."""

    info: RunInfo
    table: Table
    space: Space
    model_spaces: dict[str, Space]
    """The space of each tuned custom model, whose methods are named `model/tuner`."""
    predictions: pd.DataFrame
    """`row`, `repeat`, `fold`, `target`, then each method's outer predictions.

    With an order or a hold-out, only the rows that were tested appear."""
    splits: pd.DataFrame
    """One row per outer split: `split`, `repeat`, `fold`, `train_rows`, `test_rows`."""
    trials: pd.DataFrame
    """One row per trial, in each search's order. Scores are in the run's metric.

    - `tuner`, `split`, `number` (from 0).
    - `params`: a dict of the active parameters, including fixed ones.
    - `state`: `complete`, `pruned` (stopped early by the tuner), `diverged` or `failed`.
    - `cause`: the error message of a diverged or failed trial, otherwise empty.
    - `repeated`: whether this search had already evaluated the configuration.
    - `inner_score`, `outer_score`: NaN unless the trial is complete. The outer score is also NaN
      on the final split.
    - `reported_score`: the value that the tuner received. For a pruned trial it is estimated
      from the intermediate values, and for a diverged or failed one it is a penalty.
    - `intermediate_values`: a dict of the validation errors that the trial reported, by step.
    - `epochs`: the configuration's epochs, not multiplied by the folds.
    - `added_epochs`: the epochs charged to the budget, without those of a trial that it continues.
    - `seconds`: the training time of all folds, likewise without that of a continued trial.
    - `thinking_seconds`: the tuner's overhead.

    A search's best trial is its first with the lowest inner score."""
    searches: pd.DataFrame
    """One row per tuner and split: `tuner`, `split`, `multi_fidelity`, `trials`, `repeated`,
    `epochs`, `seconds`, `thinking_seconds`, `stop` (`budget spent`, `space exhausted`,
    `time limit` or `failed`)."""
    models: dict[str, Model]
    """The final model of `ensemble`, each tuner and each recipe, trained on all rows.

    It also includes the blend, the linear baselines that select a form, and custom models."""
    loss_curves: pd.DataFrame
    """`fold`, `epoch` (from 1), `training`, `validation`: the loss on the scaled target of the
    exported model's `best` member. Empty without a model; `validation` is NaN for a recipe."""
    importance: pd.DataFrame = field(
        default_factory=lambda: pd.DataFrame(columns=IMPORTANCE_COLUMNS)
    )
    """`feature`, `fold`, `increase`: the rise of an inner fold's validation error when the feature
    is permuted. On a wide table, only the features most likely to matter are measured."""
    effects: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=EFFECT_COLUMNS))
    """`feature`, its `value` (a date's is in days) or `level`, and the mean `prediction` there."""
    clips_ensembles: bool = True
    """Whether the predictions of an ensemble are clipped to `target_bounds`."""
    metric_errors: pd.DataFrame | None = None
    """The errors in a custom metric, whose code is not stored. See `analysis.custom_metric`."""
    has_model_file: bool = False
    """Whether model.keras exists in the run directory."""

    @cached_property
    def schema(self) -> Schema:
        return Schema.from_table(self.table)

    @property
    def target_bounds(self) -> tuple[float, float]:
        return infer_target_bounds(self.table.target[: self.table.training_row_count])

    @property
    def trend(self) -> Trend:
        """The trend that the final models extrapolate."""
        return self.models[BEST_LINEAR].trend if BEST_LINEAR in self.models else NO_TREND

    def get_custom_model_name(self, method: str) -> str:
        """Return the custom model that `method` tunes, or an empty string for networks."""
        model, slash, _ = method.partition("/")
        return model if slash and model in self.model_spaces else ""

    def select_searches(self, model: str) -> "Results":
        """Return these results with only the searches of `model`; '' selects the networks."""

        def select_rows(frame: pd.DataFrame) -> pd.DataFrame:
            return frame[frame["tuner"].map(self.get_custom_model_name) == model]

        methods = tuple(
            method
            for method in self.info.methods
            if method.kind != "search" or self.get_custom_model_name(method.name) == model
        )
        return replace(
            self,
            info=self.info.model_copy(update={"methods": methods}),
            space=self.model_spaces.get(model, self.space),
            trials=select_rows(self.trials),
            searches=select_rows(self.searches),
        )
