"""A search's trials as a table."""

import numpy as np
import pandas as pd

from bench.config.space import Params, Space
from bench.search.search import Search
from bench.tuners.trial import TrialState


def tabulate_trials(search: Search) -> pd.DataFrame:
    """Return the columns of `Results.trials` but `tuner` and `split`, and `end_time`.

    Trials meet the test rows' targets only here, once the search is over.
    """
    rows = []
    for trial in search.trials:
        is_complete = trial.state == TrialState.COMPLETE
        outer_score = search.objective.compute_test_score(trial.params) if is_complete else np.nan
        epochs = trial.charged_epochs
        rows.append(
            {
                "number": trial.number,
                "params": trial.params,
                "state": trial.state.value,
                "cause": trial.failure.message if trial.failure else "",
                "repeated": trial.is_repeat,
                "inner_score": trial.inner_score,
                "outer_score": outer_score,
                "epochs": _get_epochs(search.space, trial.params),
                "seconds": trial.seconds,
                "thinking_seconds": trial.overhead_seconds,
                "added_epochs": epochs if epochs % 1 else int(epochs),
                "reported_score": trial.value,
                "intermediate_values": trial.intermediate_values,
                "end_time": trial.end_time,
            }
        )
    return pd.DataFrame(rows)


def _get_epochs(space: Space, params: Params) -> int:
    """Return the parameter `epochs`, which a custom model may control itself, or the fidelity."""
    epochs = params.get("epochs")
    return epochs if isinstance(epochs, int) else space.get_fidelity(params)
