import tomllib

import numpy as np
import pytest

from bench import InputError
from bench.config.space_files import format_toml, read_descriptions
from bench.models.neural.spaces import load_recipe, load_space
from bench.models.neural.spec import NetworkSpec
from bench.utils.resources import RECIPES_DIRECTORY, SEARCH_SPACES_DIRECTORY


@pytest.mark.parametrize(
    ("text", "pattern"),
    [
        ('activation = ["relu", "swosh"]', "activation.*'swosh'.*'relu', 'tanh'"),
        ("widht = 3", "'widht'.*'width'"),
        ("depth = 1.5", "depth.*1.5"),
        ("epochs = { low = 9, high = 3 }", "epochs.*low=9.*high=3"),
        ("dropout = { low = 0, high = 0.5, log = true }", "dropout.*log = true"),
        ("dropout = 1", "dropout.*less than 1"),
        ("epochs = { min = 1, max = 3 }", "epochs.*low and high"),
        ('loss = { low = "mse", high = "mae" }', "loss.*range"),
        ("width = []", "width.*empty"),
        ("layers = [[4]]\ndepth = 2", "layers.*depth|depth.*layers"),
        ("[[larger]]\nfrom_rows = 9999\nepochs = 0", r"epochs.*\b0\b"),
        ("depth = ", "space.toml.*TOML"),
    ],
)
def test_invalid_space_error_names_the_key(text, pattern, write):
    with pytest.raises(InputError, match=pattern):
        load_space(write(text, "space.toml"), row_count=100)


def test_scalars_lists_and_ranges_are_parsed(write):
    text = "\ufefflayers = [[64, 128]]\nloss = ['mse', 'mae']\nepochs = { low = 2, high = 9 }"
    space = load_space(write(text, "space.toml"), row_count=100)
    assert space.fixed == {"layers": [64, 128]}
    assert space.searched["loss"].values == ("mse", "mae")
    assert space.get_bounds("epochs") == (2, 9)


@pytest.mark.parametrize("name", read_descriptions(SEARCH_SPACES_DIRECTORY))
def test_larger_tables_get_fewer_epochs_in_larger_batches(name):
    small, large = load_space(name, 400), load_space(name, 200_000)
    assert large.mean_fidelity < small.mean_fidelity
    assert large.get_bounds("batch_size")[0] > small.get_bounds("batch_size")[0]


@pytest.mark.parametrize(
    "name", [name for name in read_descriptions(RECIPES_DIRECTORY) if name != "portland-linear"]
)
def test_recipe_name_matches_its_layers(name):
    widths = tuple(int(part) for part in name.split("-") if part.isdigit())
    assert NetworkSpec.from_params(load_recipe(name).fixed).layers == widths


def test_recipe_with_a_searched_parameter_is_rejected():
    with pytest.raises(InputError, match="depth"):
        load_recipe({"depth": [1, 2]})


def test_numpy_values_equal_builtin_values():
    actual = load_space({"depth": np.int64(2), "width": np.array([8, 16])}, 1)
    assert actual == load_space({"depth": 2, "width": [8, 16]}, 1)


@pytest.mark.parametrize("spec", [5, ["default"], {"layers": [[True]]}])
def test_invalid_space_specification_is_rejected(spec):
    with pytest.raises(InputError):
        load_space(spec, 1)


@pytest.mark.parametrize("name", ["default", "lists"])
def test_space_round_trips_through_toml(name):
    space = load_space(name, 1000)
    parsed = load_space(tomllib.loads(format_toml(space)), 1000)
    assert (parsed.fixed, parsed.searched) == (space.fixed, space.searched)


def test_inactive_parameter_is_omitted_or_conditional():
    space = load_space({"depth": [0, 2], "width": [4, 8], "momentum": [0.5, 0.9]}, 1)
    assert list(space.searched) == ["depth", "width"]
    assert space.complete({"depth": 0, "width": 4}) == {"depth": 0}
    assert space.complete({"depth": 2, "width": 4}) == {"depth": 2, "width": 4}
