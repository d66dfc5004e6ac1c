"""Pool stored arenas of the same tasks."""

import os
import shlex
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

from bench.analysis.arena import ArenaAnalysis
from bench.errors import InputError, format_option
from bench.report.arena import write_arena
from bench.storage.arena import (
    ArenaIndex,
    ArenaStore,
    SearchId,
    is_arena,
    lock_arena_directory,
    open_arena_store,
)
from bench.storage.identity import Identity, describe_changes
from bench.utils.conversion import as_list
from bench.utils.formatting import format_list
from bench.workflows.arena.result import Arena


@dataclass(frozen=True)
class _Input:
    directory: Path
    store: ArenaStore
    index: ArenaIndex

    @property
    def identities(self) -> dict[str, Identity]:
        return {task.name: self.store.get_identity(task.name) for task in self.index.info.tasks}


def merge(arenas: Iterable[Arena | str | os.PathLike[str]], out: str | os.PathLike[str]) -> Arena:
    """Pool arenas of the same tasks, budget and workers, without training or the tuners' code.

    A search that is in several arenas counts once. Those of another `tuner_seed` are added to
    their tuner as further seeds.

    Args:
        arenas: Two or more arenas, or their directories. They are not modified.
        out: The output directory.

    Returns:
        The merged arena.

    Raises:
        InputError: The arenas are not comparable, two different tuners have one name, or `out`
            contains anything but an earlier merge.
    """
    directories = [a.directory if isinstance(a, Arena) else Path(a) for a in as_list(arenas)]
    if len(directories) < 2:
        raise InputError(f"Specify at least two arenas, not {len(directories)}.", "arenas")
    output_directory = Path(out)
    _check_output_directory(output_directory, directories)
    with ExitStack() as stack:
        stores = [stack.enter_context(open_arena_store(path)) for path in directories]
        inputs = [
            _Input(path, store, store.load_index())
            for path, store in zip(directories, stores, strict=True)
        ]
        task_names = [_match_tasks(inputs[0], source) for source in inputs]
        searches = _select_searches(inputs, task_names)
        references = {
            reference._replace(task=names[reference.task]): source.store.load_reference(reference)
            for source, names in zip(inputs, task_names, strict=True)
            for reference in source.index.references
        }
        store = stack.enter_context(lock_arena_directory(output_directory, inputs[0].identities))
        for search_id, (source, original_id) in searches.items():
            store.put_search(search_id, source.store.load_search(original_id))
        for reference_id, values in references.items():
            store.put_reference(reference_id, values)
        infos = [source.index.info for source in inputs]
        merge_command = shlex.join(["python", "-m", "bench", "merge", *map(str, directories)])
        commands = [info.command for info in infos]
        changes = {
            "tuners": tuple(dict.fromkeys(name for info in infos for name in info.tuners)),
            "failures": tuple(dict.fromkeys(text for info in infos for text in info.failures)),
            "trained": 0,
            "command": "\n".join([*commands, f"{merge_command} --out DIR"])
            if all(commands)
            else "",
            "machine": "; ".join(dict.fromkeys(info.machine for info in infos)),
            "is_merged": True,
        }
        store.put_index(ArenaIndex(infos[0].model_copy(update=changes), [*searches], [*references]))
        analysis = ArenaAnalysis(store.load_results())
        write_arena(analysis, output_directory)
    return Arena(output_directory, analysis)


def _check_output_directory(output_directory: Path, directories: Sequence[Path]) -> None:
    if not is_arena(output_directory):
        return
    with open_arena_store(output_directory) as store:
        is_merged = store.load_index().info.is_merged
    if not is_merged or output_directory.resolve() in [path.resolve() for path in directories]:
        raise InputError(
            f"The directory '{output_directory}' contains an arena that the merge would replace. "
            f"Choose another {format_option('out')}.",
            "out",
        )


def _match_tasks(first: _Input, other: _Input) -> dict[str, str]:
    """Return `first`'s name for each task of `other`, or raise `InputError`."""

    def make_error(reason: str) -> InputError:
        return InputError(f"Cannot merge '{first.directory}' and '{other.directory}': {reason}.")

    if bool(first.index.references) != bool(other.index.references):
        raise make_error("one is from tunebench 0.2, whose fits this version does not repeat")
    budgets = [
        {"trials": info.settings.trials, "workers": info.workers}
        for info in (first.index.info, other.index.info)
    ]
    if changes := describe_changes(*budgets):
        raise make_error("; ".join(changes))
    unmatched, names = first.identities, {}
    for name, identity in other.identities.items():
        matches = [candidate for candidate in unmatched if unmatched[candidate] == identity]
        if matches:
            names[name] = name if name in matches else matches[0]
            del unmatched[names[name]]
        elif name in unmatched:
            raise make_error(
                f"for {name}, {'; '.join(describe_changes(unmatched[name], identity))}"
            )
    if unmatched or len(names) < len(other.identities):
        tasks = [format_list([*source.identities], 10) for source in (first, other)]
        raise make_error(f"the first has the tasks {tasks[0]}, and the second {tasks[1]}")
    return names


def _select_searches(
    inputs: Sequence[_Input], task_names: Sequence[dict[str, str]]
) -> dict[SearchId, tuple[_Input, SearchId]]:
    """Return the source and the original identifier of each distinct search, by its new one."""
    selected: dict[SearchId, tuple[_Input, SearchId]] = {}
    by_seed: dict[tuple[str, str, int, int], tuple[_Input, SearchId]] = {}
    tuner_keys: dict[str, str | None] = {}
    used_numbers: set[tuple[str, str, int, int]] = set()
    splits: dict[tuple[str, int], str] = {}
    for source, names in zip(inputs, task_names, strict=True):
        for search in source.index.searches:
            task, tuner, workers = names[search.task], search.tuner, search.workers
            earlier = by_seed.get((task, tuner, workers, search.seed))
            if tuner_keys.setdefault(tuner, search.tuner_key) != search.tuner_key or (
                earlier and _load_params(*earlier) != _load_params(source, search)
            ):
                raise InputError(
                    f"The tuner {tuner} in '{source.directory}' differs from the one of that name "
                    "in an earlier arena. Run one of them under another label: LABEL=NAME."
                )
            if earlier:
                continue
            # Searches with one number are paired in the tests, so they must share a split.
            number = next(
                number
                for number in count(search.number)
                if (task, tuner, workers, number) not in used_numbers
                and splits.setdefault((task, number), search.split) == search.split
            )
            used_numbers.add((task, tuner, workers, number))
            by_seed[task, tuner, workers, search.seed] = source, search
            selected[replace(search, task=task, number=number)] = source, search
    return selected


def _load_params(source: _Input, search_id: SearchId) -> list[str]:
    return source.store.load_search(search_id)["params"]
