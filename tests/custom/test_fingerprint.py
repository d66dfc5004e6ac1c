"""A custom model's fingerprint changes with every edit, and with nothing else."""

import importlib
import sys
import threading

import numpy as np
import pytest
from sklearn.base import BaseEstimator
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import bench
from bench.models.custom import libraries
from bench.models.custom.fingerprint import compute_fingerprint
from tests.support import make_quadratic_table

PRELUDE = """
import abc, collections, dataclasses, enum, functools, importlib, os, re, sys, threading
import numpy as np, pandas as pd
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
import custom_package.helpers
"""
# `EDIT` is 1 in the original and 2 after the edit. So is `custom_package.helpers.scale()`.
READABLE_MODELS = {
    "repeated object": "f, g = (lambda: 1), (lambda: 2)\nmodel = [f, g, (f, g)[EDIT - 1]]",
    "submodule": "def model(): return custom_package.helpers.scale()",
    "getattr on a module": "def model(): return getattr(custom_package.helpers, 'sc' + 'ale')()",
    "module in a closure": "model = (lambda m: lambda: m.helpers.scale())(custom_package)",
    "RandomState": "model = Ridge(random_state=np.random.RandomState(EDIT))",
    "Generator": "model = np.random.default_rng(EDIT)",
    "empty cell": "def f():\n def g(): return x, EDIT\n return g\n x = 0\nmodel = f()",
    "slots": "class A: __slots__ = ('x',)\nmodel = A()\nmodel.x = EDIT",
    "omitted state": "class A:\n def __getstate__(self): return {}\nmodel = A()\nmodel.x = EDIT",
    "fitted state": "model = FrozenEstimator(Ridge().fit([[0], [1]], [0, EDIT]))",
    "attribute beside parameters": "model = Ridge()\nmodel.offset = EDIT",
    "cached function": "model = functools.cache(lambda: EDIT)",
    "wrapper named like a library's": "model = functools.wraps(np.mean)(lambda: EDIT)",
    "library decorator": "@np.errstate(all='ignore')\ndef model(): return EDIT",
    "vectorize": "model = np.vectorize(lambda x: EDIT)",
    "function attribute": "def model(): return model.x\nmodel.x = EDIT",
    "nested class body": "X = EDIT\ndef model():\n class A: x = X",
    "dataclass": "@dataclasses.dataclass\nclass model(BaseEstimator): x: list[int] | int = EDIT",
    "enum": "class A(enum.Enum): X = EDIT\nmodel = A.X",
    "cached property": "class model(abc.ABC): x = functools.cached_property(lambda self: EDIT)",
    "defaultdict": "model = collections.defaultdict(lambda: EDIT)",
    "dict order": "model = dict.fromkeys([EDIT, 3 - EDIT])",
    "set of functions": "model = {lambda: EDIT, lambda: 0, 'a', 'b', 'c'}",
    "object array": "model = np.array([lambda: EDIT])",
    "long frame": "model = pd.DataFrame({'a': ['x'] * 500 + ['EDIT'] + ['x'] * 500})",
    "long pattern": "model = re.compile('a' * 300 + 'EDIT')",
    "bound builtin": "model = {'a': EDIT}.get",
    "library import": "def model():\n from scipy import special\n return np.log, EDIT",
    "library ufunc": "from scipy.special import erf, expit\nmodel = (erf, expit)[EDIT - 1]",
    "environment": "os.environ['SCALE'] = 'EDIT'\ndef model(): return os.environ['SCALE']",
}
UNREADABLE_MODELS = {
    "import": "def model():\n from custom_package.helpers import scale",
    "import_module": "def model(): return importlib.import_module('custom_package')",
    "sys.modules": "def model(): return sys.modules['custom_package']",
    "globals": "def model(): return globals()['X']",
    "eval": "def model(): return eval('X')",
    "lock": "model = threading.Lock()",
    "opaque ufunc": "model = np.frompyfunc(lambda x: x, 1, 1)",
    "generator": "model = (x for x in [1])",
}


@pytest.fixture
def load_fingerprint(tmp_path, monkeypatch):
    """Writes a model's module and a package beside it, and imports both anew."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setenv("SCALE", "")
    (tmp_path / "custom_package").mkdir()
    (tmp_path / "custom_package" / "__init__.py").write_text("__version__ = '1.0'")

    def import_and_fingerprint(source, edit):
        (tmp_path / "custom_package" / "helpers.py").write_text(f"def scale(): return {edit}")
        (tmp_path / "custom_model.py").write_text(PRELUDE + source.replace("EDIT", str(edit)))
        importlib.invalidate_caches()
        try:
            return compute_fingerprint(importlib.import_module("custom_model").model)
        finally:
            for name in ("custom_model", "custom_package", "custom_package.helpers"):
                sys.modules.pop(name, None)

    return import_and_fingerprint


@pytest.mark.parametrize("name", READABLE_MODELS)
def test_fingerprint_changes_only_with_an_edit(name, load_fingerprint):
    original, repeated, edited = (load_fingerprint(READABLE_MODELS[name], n) for n in (1, 1, 2))
    assert original == repeated != edited


@pytest.mark.parametrize("name", UNREADABLE_MODELS)
def test_unreadable_model_never_repeats_its_fingerprint(name, load_fingerprint):
    assert len({load_fingerprint(UNREADABLE_MODELS[name], 1) for _ in range(2)}) == 2


def test_unused_function_of_a_module_is_ignored(load_fingerprint):
    source = "def model(): return custom_package.__version__"
    assert load_fingerprint(source, 1) == load_fingerprint(source, 2)


def test_fingerprints_are_equal_in_another_process(load_fingerprint, python):
    source = "\n".join(
        [
            "models = []",
            *(f"{m}\nmodels += [model]" for m in READABLE_MODELS.values()),
            "model = models",
        ]
    )
    expected = load_fingerprint(source, 1)
    script = f"import custom_model, {compute_fingerprint.__module__} as f\n"
    script += "print(f.compute_fingerprint(custom_model.model))"
    assert python("-c", script, PYTHONHASHSEED="7").stdout.strip() == expected


@pytest.mark.parametrize(("origin", "is_library"), [("archive_info", True), ("dir_info", False)])
def test_package_installed_from_a_directory_is_not_a_library(
    origin, is_library, tmp_path, monkeypatch
):
    metadata_directory = tmp_path / "site-packages" / "installed-1.0.dist-info"
    metadata_directory.mkdir(parents=True)
    (metadata_directory / "RECORD").write_text("installed.py,,")
    (metadata_directory / "direct_url.json").write_text(f'{{"{origin}": {{}}}}')
    (metadata_directory.parent / "installed.py").write_text("__version__ = '1.0'")
    monkeypatch.syspath_prepend(metadata_directory.parent)
    monkeypatch.setattr(
        libraries, "_list_local_packages", libraries._list_local_packages.__wrapped__
    )
    importlib.import_module("installed")
    version = libraries.get_library_version("installed")
    del sys.modules["installed"]
    assert version == ("installed 1.0" if is_library else "")


def test_edited_model_scores_as_in_a_fresh_directory(run, tmp_path):
    def negate(values):
        return -values

    def square(values):
        return values**2

    def compute_rmse(functions, **options):
        model = make_pipeline(*map(FunctionTransformer, functions), LinearRegression())
        finished_run = run(
            make_quadratic_table(), "y", models={"custom": model}, trials=0, **options
        )
        return finished_run.leaderboard.at["custom", "rmse"]

    original = compute_rmse([negate, square, negate], out=tmp_path)
    edited = compute_rmse([negate, square, square], out=tmp_path)
    assert original != edited == compute_rmse([negate, square, square])


class UnreadableRidge(BaseEstimator):
    lock = threading.Lock()

    def __init__(self, alpha=1.0, offset=0.0, noise_std=0.0):
        self.alpha, self.offset, self.noise_std = alpha, offset, noise_std

    def fit(self, X, y):
        self.ridge_ = Ridge(self.alpha).fit(X, y)
        return self

    def predict(self, X):
        noise = np.random.default_rng().normal(self.offset, self.noise_std, len(X))
        return self.ridge_.predict(X) + noise


@pytest.mark.parametrize(
    ("method", "space", "noise_std"),
    [("custom", None, 0), ("custom", None, 0.05), ("custom/random", {"alpha": [1, 30, 300]}, 0)],
)
def test_predict_checks_an_unreadable_model_by_refitting(method, space, noise_std, run):
    frame, model = make_quadratic_table(), UnreadableRidge(noise_std=noise_std)
    options = {"tuners": "random", "trials": 3 if space else 0, "folds": 2}
    directory = run(frame, "y", models={"custom": bench.Tunable(model, space)}, **options).directory
    predictions = bench.open_run(directory, {"custom": model}).predict(frame, method)
    assert predictions["prediction"].corr(frame["y"]) > 0.4
    edited = UnreadableRidge(offset=0.5, noise_std=noise_std)
    with pytest.raises(bench.InputError, match="not the one that was scored"):
        bench.open_run(directory, {"custom": edited}).predict(frame, method)
