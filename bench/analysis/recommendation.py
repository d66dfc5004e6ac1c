"""Choose the method that a run recommends."""

from bench.analysis.comparison import Comparison
from bench.config.names import BLEND, ENSEMBLE

# A model is recommended only if some method has at least this gain over a constant.
MIN_GAIN = 0.01
# A simpler method is preferred if the best method's gain over it is at most this.
TIE_TOLERANCE = 0.02
RECOMMENDATION_RULE = (
    "The method with the lowest error is recommended, with two exceptions. Linear regression, the "
    f"ensemble and the blend are preferred, in that order, if within {TIE_TOLERANCE:.0%} of the "
    "lowest "
    "error and not significantly worse. The best constant, such as the mean, is recommended if no "
    f"method has a significant gain of at least {MIN_GAIN:.0%} over a constant."
)


def recommend_method(comparison: Comparison) -> str:
    """Return the name of the method that `RECOMMENDATION_RULE` selects."""
    if comparison.has_intervals and not _has_gain_over_constant(comparison):
        return comparison.constant_baseline
    for name in (comparison.reference, ENSEMBLE, BLEND):
        if name in comparison.method_names:
            gain = comparison.compute_gain(comparison.best_method, name)
            if gain.estimate <= TIE_TOLERANCE and gain.call != "better":
                return name
    return comparison.best_method


def _has_gain_over_constant(comparison: Comparison) -> bool:
    gains = map(comparison.compute_gain_over_constant, comparison.method_names)
    return any(gain.call == "better" and gain.estimate >= MIN_GAIN for gain in gains)
