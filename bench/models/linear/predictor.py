"""Fitted linear models, stored as arrays."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bench.data.encoding import FeatureArrays
from bench.models.array_predictor import ArrayPredictor, WeightedSum
from bench.models.graph import Array
from bench.models.inputs import Inputs
from bench.models.preprocessing import FeatureMap, TargetMap


@dataclass(frozen=True)
class LinearModel(ArrayPredictor):
    """A fitted linear model with its preprocessing."""

    features: FeatureMap
    target: TargetMap
    """The target scaling, whose `center` is the intercept."""
    weights: np.ndarray
    """(features.width,) coefficients, in float64 because those of collinear columns cancel."""
    description: str
    """A phrase that describes the model, for display."""

    def compute_outputs(self, inputs: Inputs) -> Array:
        return inputs.multiply(self.weights)


@dataclass(frozen=True)
class LinearAverage:
    """A weighted mean of linear models, with the largest weight first."""

    components: tuple[tuple[float, LinearModel], ...]

    @property
    def description(self) -> str:
        _, leading_model = self.components[0]
        if len(self.components) == 1:
            return leading_model.description
        return (
            f"a weighted mean of {len(self.components)} linear models, "
            f"led by {leading_model.description}"
        )

    def predict(self, data: FeatureArrays, row_indices: np.ndarray) -> np.ndarray:
        return WeightedSum(self.components).predict(data, row_indices)


@dataclass(frozen=True)
class Quadratic(ArrayPredictor):
    """A linear model of the inputs and the pairwise products of the numeric inputs."""

    features: FeatureMap
    target: TargetMap
    weights: np.ndarray
    """The coefficients of `compute_quadratic_terms`, then the intercept."""

    def compute_outputs(self, inputs: Inputs) -> Array:
        outputs = inputs.multiply(self.weights[: self.features.width]) + self.weights[-1]
        if not self._product_weights.size:
            return outputs
        return outputs + (inputs.numeric @ self._product_weights * inputs.numeric).sum(1)

    @cached_property
    def _product_weights(self) -> np.ndarray:
        """The upper triangular matrix Q for which the products contribute x^T Q x."""
        numeric_count = len(self.features.source_indices)
        matrix = np.zeros((numeric_count, numeric_count))
        matrix[np.triu_indices(numeric_count)] = self.weights[self.features.width : -1]
        return matrix


def compute_quadratic_terms(
    features: FeatureMap, data: FeatureArrays, row_indices: np.ndarray
) -> np.ndarray:
    """Return the inputs, then the products of the numeric ones in the order of `triu_indices`."""
    inputs = features.transform(data, row_indices, np.float64)
    first, second = np.triu_indices(len(features.source_indices))
    return np.hstack([inputs, inputs[:, first] * inputs[:, second]])
