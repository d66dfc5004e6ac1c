"""The models other than networks that the blend selects from. The leaderboard shares their fits."""

from bench.models.linear.quadratic import QuadraticRidge
from bench.models.trees.boosting import Boosting
from bench.models.trees.forest import ExtraTrees

GRADIENT_BOOSTING = Boosting("gradient_boosting", trees=700, depth=8)
EXTRA_TREES = ExtraTrees("extra_trees")
QUADRATIC = QuadraticRidge("quadratic")
BASE_LEARNERS = (
    GRADIENT_BOOSTING,
    Boosting("shallow_boosting", trees=160, depth=4),
    EXTRA_TREES,
    QUADRATIC,
)
