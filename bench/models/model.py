"""The weighted ensemble of fitted learners that is stored, served and exported."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bench.config.names import NETWORK
from bench.config.space import Params
from bench.data.encoding import FeatureArrays
from bench.models.array_predictor import ArrayPredictor, WeightedSum
from bench.models.base import Predictor
from bench.models.linear.predictor import LinearAverage, LinearModel
from bench.models.trend import NO_TREND, Trend


@dataclass(frozen=True)
class Member:
    """An ensemble member: one learner's predictors, one per fold or replica, which are averaged."""

    name: str
    """`NETWORK`, or the name of another learner."""
    params: Params
    weight: float
    inner_score: float
    """The cross-validation score, or NaN if the member was not cross-validated."""
    predictors: tuple[Predictor, ...]
    """Empty for a stored custom model, because a store contains no code."""


@dataclass(frozen=True)
class Model:
    """A weighted mean of ensemble members."""

    members: tuple[Member, ...]
    """The members, whose weights sum to 1."""

    @property
    def networks(self) -> list[Member]:
        return [member for member in self.members if member.name == NETWORK]

    @property
    def can_predict(self) -> bool:
        """Whether every member has predictors, so that none needs a refit."""
        return all(member.predictors for member in self.members)

    @property
    def best_network(self) -> Member:
        """The network with the lowest inner score."""
        return min(self.networks, key=lambda member: member.inner_score)

    @property
    def linear_weight(self) -> float:
        """The total weight of the members that are not networks."""
        return sum(member.weight for member in self.members if member.name != NETWORK)

    @property
    def linear_description(self) -> str:
        """A phrase that describes the only member that is not a network."""
        (linear_member,) = (member for member in self.members if member.name != NETWORK)
        predictor = linear_member.predictors[0]
        if isinstance(predictor, LinearModel | LinearAverage):
            return predictor.description
        return f"the {linear_member.name}"

    def select_fold(self, fold: int) -> "Model":
        """Return the model of one inner `fold`. Each member must have a predictor per fold."""
        return Model(
            tuple(replace(member, predictors=(member.predictors[fold],)) for member in self.members)
        )

    def list_components(self) -> list[tuple[float, Predictor]]:
        """Return the weights and the single predictors whose weighted sum is this model."""
        return [
            (weight * member.weight / len(member.predictors), component)
            for member in self.members
            for predictor in member.predictors
            for weight, component in list_components(predictor)
        ]

    @property
    def trend(self) -> Trend:
        """The trend that the built-in predictors extrapolate."""
        target_maps = (
            getattr(predictor, "target", None) for _, predictor in self.list_components()
        )
        return next((target.trend for target in target_maps if target and target.trend), NO_TREND)

    def predict(self, data: FeatureArrays, row_indices: np.ndarray) -> np.ndarray:
        terms = [weight * part.predict(data, row_indices) for weight, part in self._weighted_parts]
        return sum(terms[1:], terms[0])

    @cached_property
    def _weighted_parts(self) -> list[tuple[float, Predictor]]:
        """Each custom predictor, and one `WeightedSum` of all built-in ones."""
        components = self.list_components()
        builtin = [(w, p) for w, p in components if isinstance(p, ArrayPredictor)]
        custom = [(w, p) for w, p in components if not isinstance(p, ArrayPredictor)]
        return [*custom, (1.0, WeightedSum(builtin))] if builtin else custom


def list_components(predictor: Predictor) -> list[tuple[float, Predictor]]:
    """Return the weights and the single predictors whose weighted sum is `predictor`."""
    if isinstance(predictor, Model):
        return predictor.list_components()
    if isinstance(predictor, LinearAverage):
        return list(predictor.components)
    return [(1.0, predictor)]
