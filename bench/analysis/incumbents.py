"""Track a search's incumbent: the trial with the lowest inner score so far."""

import numpy as np
import pandas as pd


def track_incumbents(trials: pd.DataFrame, search_keys: list[str]) -> pd.DataFrame:
    """Return each trial's `search_keys`, its search's cumulative costs and incumbent's scores."""
    groups = [trials[key] for key in search_keys]
    best_scores = trials["inner_score"].fillna(np.inf).groupby(groups).cummin()
    is_improvement = best_scores < best_scores.groupby(groups).shift(fill_value=np.inf)
    scores = trials[["inner_score", "outer_score"]].where(is_improvement, axis=0)
    seconds = trials["seconds"] + trials["thinking_seconds"]
    costs = pd.DataFrame({"epochs": trials["added_epochs"], "seconds": seconds})
    columns = [trials[search_keys], costs.groupby(groups).cumsum(), scores.groupby(groups).ffill()]
    return pd.concat(columns, axis=1)
