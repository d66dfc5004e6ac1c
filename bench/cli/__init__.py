"""The command line. Each command imports what it needs, so that `--help` starts quickly."""

import gc
import io
import logging
import os
import sys
from typing import NoReturn

import click

from bench.cli.arena import arena, merge, tabulate
from bench.cli.commands import inspect, list_names, report, reproduce, run
from bench.cli.inference import compare, evaluate, export, predict
from bench.cli.sweep import sweep
from bench.config.flags import format_flag
from bench.config.version import VERSION
from bench.errors import InputError, RunError, use_option_formatter


@click.group(
    commands=[
        run,
        sweep,
        arena,
        tabulate,
        merge,
        report,
        predict,
        evaluate,
        compare,
        export,
        inspect,
        reproduce,
        list_names,
    ],
    context_settings={
        "help_option_names": ["-h", "--help"],
        "show_default": True,
        "max_content_width": 100,
    },
)
@click.version_option(VERSION, prog_name="tunebench")
def cli() -> None:
    """Benchmark hyperparameter searches on tabular regression, against linear baselines."""


def main() -> NoReturn:
    """Run the command line, and exit with a status that docs/getting-started.md lists."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # A Windows code page lacks most characters.
        sys.stdout.reconfigure(errors="backslashreplace")
    gc.set_threshold(100_000)  # Imports allocate millions of objects, but almost no garbage.
    # Commands print their progress. A root handler from a user's module would print it again.
    logging.getLogger("bench").propagate = False
    try:
        with use_option_formatter(format_flag):
            status = cli.main(standalone_mode=False) or 0
    except click.ClickException as error:
        error.show()
        status = error.exit_code
    except (InputError, RunError, OSError) as error:
        click.echo(f"Error: {error}", err=True)
        status = 2 if isinstance(error, InputError) else 1
    except click.Abort:
        is_resumable = sys.argv[1:2] in (["run"], ["arena"], ["tabulate"], ["sweep"])
        hint = " Finished trials are stored. Repeat the command to resume." if is_resumable else ""
        click.echo(f"Interrupted.{hint}", err=True)
        status = 130
    if status in (1, 130):
        # All files are closed. A normal exit would wait for threads that still fit or import.
        sys.stdout.flush()
        os._exit(status)
    gc.freeze()  # Skips the garbage collection at interpreter shutdown.
    sys.exit(status)
