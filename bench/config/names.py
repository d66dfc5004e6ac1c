"""Names that have a fixed meaning in results."""

LEAST_SQUARES = "linear"
BEST_LINEAR = "best_linear"
NETWORK = "network"
ENSEMBLE = "ensemble"
BLEND = "blend"
FINAL_SPLIT = "final"
"""The split of the search on the full training set. Outer splits are `<repeat>.<fold>`, from 0."""
PREDICTION_COLUMNS = ("row", "repeat", "fold", "target")
