"""The command line, the signatures, the docstrings and the static types agree on the options."""

import inspect
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import bench
from bench.cli import cli as command_group
from bench.cli.options import parse_sources
from bench.workflows.arena.options import ArenaOptions
from bench.workflows.command import format_command_line
from bench.workflows.options import RunOptions
from bench.workflows.sources import make_source
from tests.support import ROOT, make_mixed_table, make_quadratic_table

FUNCTIONS = {
    "run": bench.run,
    "arena": bench.arena,
    "predict": bench.Run.predict,
    "evaluate": bench.Run.evaluate,
}


def get_parameter_names(function):
    return set(inspect.signature(function).parameters) - {"self"}


@pytest.mark.parametrize(
    ("name", "python_only", "cli_only"),
    [
        ("run", {"progress"}, {"dataset", "verbose"}),
        ("arena", {"progress", "tables"}, {"dataset", "data"}),
        ("predict", {"data"}, {"directory", "file", "out", "force"}),
        ("evaluate", {"data"}, {"directory", "file", "as_json"}),
    ],
)
def test_function_and_command_have_the_same_options(name, python_only, cli_only):
    cli_names = {parameter.name for parameter in command_group.commands[name].params}
    python_names = get_parameter_names(FUNCTIONS[name])
    assert (python_names - cli_names, cli_names - python_names) == (python_only, cli_only)


@pytest.mark.parametrize(("name", "group"), [("run", RunOptions), ("arena", ArenaOptions)])
def test_command_defaults_equal_python_defaults(name, group):
    arguments = command_group.commands[name].make_context(name, []).params
    assert group.from_arguments(arguments) == group()


@pytest.mark.parametrize(
    "function",
    [
        *FUNCTIONS.values(),
        *(bench.run_suite, bench.compare, bench.open_run, bench.open_suite, bench.open_arena),
        *(bench.Run.params_of, bench.Source, bench.Tunable),
    ],
    ids=lambda function: function.__qualname__,
)
def test_docstring_documents_every_parameter(function):
    docstring = inspect.getdoc(function)
    section = docstring.partition("Args:\n")[2].partition("\n\n")[0]
    assert set(re.findall(r"(?m)^    (\w+): \S", section)) == get_parameter_names(function)
    assert inspect.isclass(function) or ("Returns:" in docstring and "Raises:" in docstring)


def test_signature_shows_accepted_types_and_defaults():
    parameters = inspect.signature(bench.run).parameters
    assert list(parameters)[:2] == ["data", "target"]
    assert all(value.kind is value.KEYWORD_ONLY for value in list(parameters.values())[2:])
    assert (parameters["outer_folds"].annotation, parameters["outer_folds"].default) == (int, 5)
    assert parameters["time_limit"].annotation == str | float | None


@pytest.mark.parametrize(
    ("function", "name", "value"),
    [
        (bench.run, "trails", 3),
        (bench.run, "trials", "3x"),
        (bench.run, "folds", 1),
        (bench.run, "seed", 2**32),
        (bench.run, "metric", "rmsee"),
        (bench.run, "time_limit", float("nan")),
        (bench.run, "out", 5),
        (bench.run, "decimal", "dot"),
        (bench.run, "separator", "ab"),
        (bench.run_suite, "seeds", 3),
        (bench.arena, "trials", 0),
        (bench.arena, "repeats", 2),
        (bench.arena, "engine", "keras"),
        (bench.arena, "time_limit", 60),
    ],
)
def test_invalid_option_error_names_the_python_parameter(
    function, name, value, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(bench.InputError, match=name) as raised:
        function("missing.csv", **{name: value})
    assert raised.value.parameter == name
    assert "--" not in str(raised.value)


@pytest.mark.parametrize("group", [RunOptions, ArenaOptions, bench.Source])
def test_none_selects_the_default(group):
    assert group(**dict.fromkeys(get_parameter_names(group))) == group()


def test_none_selects_the_default_in_predict(mixed_run):
    table = make_mixed_table(5)
    arguments = dict.fromkeys(get_parameter_names(bench.Run.predict)) | {"data": table}
    assert mixed_run.predict(**arguments).equals(mixed_run.predict(table))


def test_options_are_converted_to_their_stored_types():
    options = RunOptions(trials=np.int64(3), tuners="random", out="out", time_limit="1h30m")
    assert (type(options.trials), options.tuners) == (int, ("random",))
    assert (options.out, options.time_limit) == (Path("out"), 5400)
    source = bench.Source(target=0, drop="id", missing=[-1, "?"], test="test.csv")
    assert (source.target, source.drop, source.missing) == ("0", ("id",), ("-1", "?"))
    assert source.test == Path("test.csv")


def test_only_passed_options_override_those_of_a_source():
    source = bench.Source(data="a.csv", target="y", drop=["id"], shuffle=True)
    merged = make_source(source, {"shuffle": False, "target": None})
    assert (merged.target, merged.drop, merged.shuffle) == ("y", ("id",), False)


def test_reported_command_parses_to_the_same_options():
    source = bench.Source(data=Path("my data.csv"), target="y", drop=["a b", "c"], missing=-1)
    options = RunOptions(tuners=["random", "grid"], trials=0, tutorials=False, metric="mae")
    name, *words = shlex.split(format_command_line("run", [source], options))[3:]
    arguments = command_group.commands[name].make_context(name, words).params
    assert (parse_sources(arguments), RunOptions.from_arguments(arguments)) == ([source], options)


@pytest.mark.parametrize(
    ("sources", "options"),
    [
        ([bench.Source(data=make_quadratic_table(), target="y")], {}),
        ([bench.Source(dataset="boston", test=make_quadratic_table())] * 2, {}),
        ([bench.Source(dataset="boston")], {"space": {"depth": 1}}),
        ([bench.Source(dataset="boston"), bench.Source(dataset="auto_mpg", shuffle=True)], {}),
    ],
    ids=["frame", "test frame", "dict space", "different options"],
)
def test_no_command_is_reported_if_none_is_equivalent(sources, options):
    assert format_command_line("run", sources, RunOptions(**options)) == ""


TYPED_PROGRAM = """\
import bench
run = bench.run(data="x", target="y", trials=3, out="out", drop="id", tuners=["random"])
bench.run_suite("all", target=["a", "b"], time_limit="10m")
bench.arena("x", "y", seeds=3)
run.predict("new.csv", "linear", level=0.8, keep="id", decimal="comma")
bench.run("x", trails=3)  # call-arg
bench.run("x", trials="3x")  # arg-type
bench.run("x", metric=2)  # arg-type
bench.run("x", engine="torch")  # arg-type
bench.run("x", out=3)  # arg-type
bench.arena("x", repeats=2)  # call-arg
run.predict("new.csv", level="high")  # arg-type
run.evaluate("new.csv", explain=True)  # call-arg
run.leaderbord  # attr-defined
bench.runn  # attr-defined
"""


def test_mypy_checks_the_options(write):
    program = write(TYPED_PROGRAM, "program.py")
    # Only the modules that define the signatures are analyzed; all of them would take a minute.
    modules = ["__init__", "api", "workflows/__init__", "workflows/options", "workflows/results"]
    modules += ["workflows/arena/__init__", "workflows/arena/options"]
    modules += [f"config/{name}" for name in ("option_fields", "settings", "signatures", "source")]
    flags = ["--config-file=", "--follow-imports=skip", "--no-site-packages", "--no-incremental"]
    paths = [program, *(f"bench/{module}.py" for module in modules)]
    command = [sys.executable, "-m", "mypy", *flags, f"--cache-dir={os.devnull}", *paths]
    output = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    actual = re.findall(r"(?m)program\.py:(\d+): error: .*\[([a-z-]+)\]$", output)
    lines = enumerate(TYPED_PROGRAM.splitlines(), 1)
    assert actual == [(str(number), line.split("# ")[1]) for number, line in lines if "#" in line]
