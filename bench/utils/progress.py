"""Report progress to the logger `bench` and to standard error."""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress
from rich.console import Console

from bench.utils.formatting import format_duration

_logger = logging.getLogger("bench")

_MIN_LOG_INTERVAL_SECONDS = 10
_SAMPLE_INTERVAL_SECONDS = 0.2
# Imports slow the start, so an estimate before this fraction of the work is unreliable.
_MIN_FRACTION_FOR_ESTIMATE = 0.1


class RemainingTimeEstimator:
    """Estimates the remaining time from the rate in the second half of the elapsed time.

    The first half is ignored, because a resumed run replays its stored work almost instantly.
    """

    def __init__(self) -> None:
        self.start_time = time.monotonic()
        self._samples = deque([(self.start_time, 0.0)])

    def describe_progress(self, fraction: float) -> str:
        """Record the completed `fraction`, and return it as text with the remaining time."""
        now, samples = time.monotonic(), self._samples
        if now > samples[-1][0] + _SAMPLE_INTERVAL_SECONDS:
            samples.append((now, fraction))
        while len(samples) > 1 and samples[1][0] < (self.start_time + now) / 2:
            samples.popleft()
        sample_time, sample_fraction = samples[0]
        if fraction < _MIN_FRACTION_FOR_ESTIMATE or fraction <= sample_fraction:
            return f"{fraction:.0%}"
        remaining_seconds = (1 - fraction) * (now - sample_time) / (fraction - sample_fraction)
        return f"{fraction:.0%}, about {format_duration(remaining_seconds)} left"


class Reporter:
    """Logs messages at INFO and, unless `quiet`, also prints them to standard error."""

    def __init__(self, *, quiet: bool) -> None:
        self._console = Console(
            stderr=True, quiet=quiet, markup=False, emoji=False, highlight=False
        )

    def log(self, text: str) -> None:
        _logger.info("%s", text)
        self._console.print(text, soft_wrap=True)

    def log_compilation(self) -> None:
        self.log("Compiling the training engine. The result is cached for later runs.")

    @contextmanager
    def show_progress(self, title: str) -> Iterator[Callable[[float], None]]:
        """Yield a callback that takes the completed fraction of the work.

        A terminal shows a progress bar. The logger and any other stream get periodic lines.
        """
        if self._console.quiet or not self._console.is_terminal:
            yield _make_periodic_logger(title, self.log)
            return
        columns = (
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TextColumn("{task.fields[status]}"),
        )
        with progress.Progress(
            *columns, console=self._console, transient=True, refresh_per_second=4
        ) as bar:
            task, estimator = bar.add_task(title, total=1, status=""), RemainingTimeEstimator()
            log_progress = _make_periodic_logger(title, _logger.info)

            def update(fraction: float) -> None:
                bar.update(task, completed=fraction, status=estimator.describe_progress(fraction))
                log_progress(fraction)

            yield update


def _make_periodic_logger(title: str, log: Callable[[str], None]) -> Callable[[float], None]:
    estimator, last_log_time = RemainingTimeEstimator(), time.monotonic()

    def log_progress(fraction: float) -> None:
        nonlocal last_log_time
        now, status = time.monotonic(), estimator.describe_progress(fraction)
        # The interval grows with the elapsed time, so that a long run's log stays short.
        interval = max(_MIN_LOG_INTERVAL_SECONDS, (now - estimator.start_time) / 10)
        if fraction < 1 and now - last_log_time > interval:
            log(f"{title}: {status}")
            last_log_time = now

    return log_progress
