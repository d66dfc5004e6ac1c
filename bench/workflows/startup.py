"""What a run does before its heavy imports. Keep this module light."""

from bench.execution.processes import start_keras_process
from bench.workflows.options import RunOptions

KERAS_IMPORT_SECONDS = 6.0


def has_time_for_keras(options: RunOptions) -> bool:
    """Return whether the time limit allows the default uses of Keras: a tuner and the export."""
    return options.time_limit is None or options.time_limit >= 2 * KERAS_IMPORT_SECONDS


def preload_keras(options: RunOptions) -> None:
    """Start importing Keras in a worker process, if the run is likely to need it."""
    is_needed = options.trials != 0 and (options.export or options.tuners is None)
    if is_needed and has_time_for_keras(options):
        start_keras_process("bench.tuners.keras_tuners")
