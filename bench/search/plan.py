"""What an experiment will do, which is checked before any work starts."""

from dataclasses import dataclass, field
from typing import NamedTuple

from bench.config.settings import Settings
from bench.config.space import Space
from bench.models.base import Learner, LearnerFamily
from bench.storage.results import MethodKind
from bench.tuners.specs import TunerSpec


class FixedMethod(NamedTuple):
    """A method that needs no search."""

    kind: MethodKind
    learner: Learner
    description: str
    replica_count: int = 0
    """If positive, the method is the mean of this many seeds of `learner`."""


class SearchedMethod(NamedTuple):
    """A method that is one tuner's search of one family of learners."""

    tuner: TunerSpec
    family: LearnerFamily
    space: Space
    model_name: str = ""
    """The name of a custom model. Otherwise all of its trials are candidates for the ensemble."""


@dataclass(frozen=True)
class Plan:
    settings: Settings
    searched: dict[str, SearchedMethod]
    """By method name: the tuner's name, or `model/tuner` for a custom model."""
    fixed: dict[str, FixedMethod] = field(default_factory=dict)
    """The recipes and the custom models without a space. The baselines are added to these."""
    has_blend: bool = True
    search_rows: int | None = None
    """The most rows that the inner folds of a split use."""
