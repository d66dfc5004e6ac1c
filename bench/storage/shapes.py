"""What the store calls each attribute. Renaming one changes the right side alone, and no folder.

Adding one needs its value for earlier formats in `migrations`.
"""

from collections.abc import Callable, Mapping
from typing import Any, Generic, TypeVar

from bench.config.settings import Settings
from bench.config.space import Choice, Condition, Range, Space
from bench.data.table import Table, TableInfo
from bench.io.columns.spec import Column
from bench.models.model import Member
from bench.models.neural.spec import NetworkSpec
from bench.models.preprocessing import FeatureMap, TargetMap
from bench.storage.results import Method, RunInfo

T = TypeVar("T")


class Shape(Generic[T]):
    def __init__(self, kind: Callable[..., T], /, **attributes: str) -> None:
        """Each keyword is a stored name. The codec adds the parts that have shapes of their own."""
        self.kind, self.attributes = kind, attributes

    def dump(self, value: T, **parts: Any) -> dict[str, Any]:
        return {stored: getattr(value, name) for stored, name in self.attributes.items()} | parts

    def load(self, fields: Mapping[str, Any], **parts: Any) -> T:
        return self.kind(
            **{name: fields[stored] for stored, name in self.attributes.items()}, **parts
        )


SETTINGS = Shape(
    Settings,
    trials="trials",
    metric="metric",
    folds="folds",
    outer_folds="outer_folds",
    repeats="repeats",
    seed="seed",
    tuner_seed="tuner_seed",
    engine="engine",
)
METHOD = Shape(Method, name="name", kind="kind", seconds="seconds", note="note")
RUN_INFO = Shape(
    RunInfo,
    tuners="tuners",
    failures="failures",
    fits="fits",
    epochs="epochs",
    share="budget_fraction",
    exported="exported",
    explained="explained",
    models="models",
    command="command",
    seconds="seconds",
    versions="versions",
    machine="machine",
    reference="reference",
    unseen_value_score="unseen_value_score",
)
COLUMN = Shape(
    Column,
    name="name",
    role="role",
    reason="reason",
    decimal="decimal",
    date_order="date_order",
    unit="unit",
    form="value_format",
    missing="sentinels",
    source="source",
    longitude="longitude",
    rules_out_thousands="rules_out_thousands",
    magnitudes="magnitudes",
    unit_family="unit_family",
    base_unit="base_unit",
    affix_policy="affix_policy",
    nan_is_missing="nan_is_missing",
)
TABLE_INFO = Shape(
    TableInfo,
    name="name",
    target="target",
    has_header="has_header",
    checksum="checksum",
    unit="unit",
    notes="notes",
    caveats="caveats",
    credit="credit",
    recipes="recipes",
    group_by="group_by",
    order_by="order_by",
    detected="detected",
    weight="weight",
    plain_file="standard_csv_path",
    line_word="index_name",
)
TABLE = Shape(
    Table,
    target="target",
    groups="groups",
    order="order",
    holdout="holdout",
    lines="line_numbers",
    weights="weights",
)
CHOICE = Shape(Choice, values="values")
RANGE = Shape(Range, low="low", high="high", log="log", integer="integer")
CONDITION = Shape(Condition, parent="parent", values="values")
SPACE = Shape(
    Space,
    name="name",
    description="description",
    fixed="fixed",
    defaults="defaults",
    fidelity="fidelity",
)
MEMBER = Shape(Member, name="name", params="params", weight="weight", inner_score="inner_score")
FEATURE_MAP = Shape(
    FeatureMap,
    source="source_indices",
    fill="fill_values",
    low="low",
    high="high",
    center="center",
    spread="scale",
    slots="one_hot_indices",
)
TARGET_MAP = Shape(
    TargetMap, log="log", center="center", spread="scale", low="low", high="high", shift="shift"
)
NETWORK_SPEC = Shape(
    NetworkSpec,
    layers="layers",
    activation="activation",
    dropout="dropout",
    scale_rate="scale_rate",
    first_initializer="first_initializer",
    optimizer="optimizer",
    learning_rate="learning_rate",
    momentum="momentum",
    beta_2="beta_2",
    weight_decay="weight_decay",
    schedule="schedule",
    loss="loss",
    batch_size="batch_size",
    epochs="epochs",
    restarts="restarts",
    scaler="scaler",
    target_scaler="target_scaler",
)
