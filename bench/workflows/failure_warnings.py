"""Warn a Python caller about the methods and trials of a run that failed."""

import warnings

from bench.storage.results import Results


class MethodFailedWarning(UserWarning):
    """A method of a run has no score, or some of a search's trials raised an exception."""


def warn_about_failures(results: Results) -> None:
    """Issue a `MethodFailedWarning` per failure, attributed to the caller of the API function."""
    failures, trials = results.info.failures, results.trials
    messages = [f"{name} failed and has no score: {reason}." for name, reason in failures.items()]
    for name, search_trials in trials[~trials["tuner"].isin(list(failures))].groupby("tuner"):
        if len(causes := search_trials.loc[search_trials["state"] == "failed", "cause"]):
            messages.append(
                f"{len(causes):,} of the {len(search_trials):,} trials of {name} failed, the first "
                f"with: {causes.iloc[0]}."
            )
    for message in messages:
        # The frames are this one, `use_signature`'s wrapper and the API function.
        warnings.warn(f"{results.table.info.name}: {message}", MethodFailedWarning, stacklevel=4)
