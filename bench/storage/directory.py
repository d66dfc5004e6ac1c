"""Lock the output directory of a run or a suite, or open a finished one."""

import json
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from bench.errors import InputError, format_option
from bench.storage.codec import read_info, read_results, write_results
from bench.storage.database import Database, Entry, open_for_reading, open_for_writing
from bench.storage.fits import FitCache
from bench.storage.identity import Identity, describe_conflicts
from bench.storage.results import Results
from bench.utils.files import write_text
from bench.utils.seeds import hash_json

MODEL_FILE = "model.keras"
_STORE_FILE = "store.sqlite"
RECORD_FILES = ("summary.json", "predictions.csv", "trials.csv", "trials.journal")
REPORT_FILES = ("report.html", "report.md")
_SUITE_FILE = "suite.json"
_IDENTITY_KEY = "identity"


def sanitize_directory_name(dataset: str) -> str:
    return re.sub(r"[^\w.-]+", "_", dataset).strip("._")[:80] or "table"


def get_default_directory(dataset: str, identity: object) -> Path:
    return Path("reports", "runs", f"{sanitize_directory_name(dataset)}-{hash_json(identity)[:8]}")


class RunStore:
    """The store of a locked run directory."""

    def __init__(self, directory: Path, database: Database) -> None:
        self.directory, self.fits, self._database = directory, FitCache(database), database

    def read(self) -> Results | None:
        """Return the stored results, or None if no run has finished in this directory."""
        return read_results(self._database)

    def write(self, results: Results) -> None:
        write_results(self._database, results)


@contextmanager
def lock_run_directory(directory: Path, identity: Identity) -> Iterator[RunStore]:
    """Lock `directory` to start a run in it, or to resume the stored run with this `identity`."""
    other_names = prepare_output_directory(directory, _STORE_FILE)
    with open_for_writing(directory / _STORE_FILE, may_create=not other_names) as database:
        if _IDENTITY_KEY not in database:
            database.put({_IDENTITY_KEY: Entry(identity)})
        if changes := describe_conflicts(
            database.get(_IDENTITY_KEY).fields, identity, read_info(database)
        ):
            raise InputError(
                f"{directory} contains a different run: {'; '.join(changes)}. Only trials, tuners "
                f"or models can be added to a stored run. Choose another {format_option('out')}.",
                parameter="out",
            )
        yield RunStore(directory, database)


@contextmanager
def open_results(directory: Path | str) -> Iterator[Results]:
    """Yield a finished run's results, and block writers to `directory` until the block ends."""
    path = Path(directory) / _STORE_FILE
    if members := read_suite_members(Path(directory)):
        raise InputError(
            f"{directory} contains a suite. Specify one of its runs: {', '.join(members)}."
        )
    if not path.is_file():
        raise InputError(f"{directory} is not a run directory: it has no {_STORE_FILE}.")
    with open_for_reading(path) as database:
        if (results := read_results(database)) is None:
            raise InputError(
                f"The run in {directory} is incomplete. Repeat its command to resume it."
            )
        yield replace(results, has_model_file=(path.parent / MODEL_FILE).is_file())


def load_results(directory: Path | str) -> Results:
    with open_results(directory) as results:
        return results


@contextmanager
def lock_suite_directory(
    directory: Path, members: dict[str, str], identities: dict[str, Identity]
) -> Iterator[dict[str, RunStore]]:
    """Lock the run directories that `identities` names, and yield their stores by name.

    `members` maps each subdirectory to the reason why its dataset could not be run, or to "".
    """
    prepare_output_directory(directory, _SUITE_FILE)
    stored = read_suite_members(directory)
    if omitted_names := [
        name for name in stored if name not in members and (directory / name).exists()
    ]:
        raise InputError(
            f"{directory} contains a suite that also includes {', '.join(omitted_names)}. "
            f"Choose another {format_option('out')}.",
            parameter="out",
        )
    with ExitStack() as stack:

        def lock_member(name: str) -> RunStore:
            return stack.enter_context(lock_run_directory(directory / name, identities[name]))

        # Lock existing runs first, so that a conflict is raised before anything is modified.
        stores = {name: lock_member(name) for name in identities if (directory / name).exists()}
        write_text(directory / _SUITE_FILE, json.dumps({"tunebench_suite": members}, indent=2))
        yield {name: stores.get(name) or lock_member(name) for name in identities}


def read_suite_members(directory: Path) -> dict[str, str]:
    """Return the `members` given to `lock_suite_directory`, or {} if there is no suite."""
    path = directory / _SUITE_FILE
    if not path.is_file() or (directory / _STORE_FILE).exists():
        return {}
    try:
        return dict(json.loads(path.read_bytes())["tunebench_suite"])
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{path} is corrupt, or was not written by tunebench. It was not modified."
        ) from error


def is_in_suite(directory: Path) -> bool:
    with suppress(InputError):
        return directory.absolute().name in read_suite_members(directory.absolute().parent)
    return False


def prepare_output_directory(directory: Path, marker: str) -> list[str]:
    """Create `directory` if needed, and return the names in it other than the `marker` file.

    Raises:
        InputError: It is not accessible, or it contains other files and no `marker`.
    """
    try:
        directory.mkdir(parents=True, exist_ok=True)
        other_names = sorted(
            path.name for path in directory.iterdir() if not path.name.startswith((marker, "."))
        )
    except OSError as error:
        raise InputError(
            f"Cannot use {directory} as the output directory: {error.strerror}.", parameter="out"
        ) from error
    if other_names and not (directory / marker).exists():
        raise InputError(
            f"{directory} already contains other files, such as {other_names[0]}, and no {marker}. "
            f"Choose a new or empty directory for {format_option('out')}.",
            parameter="out",
        )
    return other_names
