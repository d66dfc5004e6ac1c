"""The paths of the built-in dataset configs and search spaces."""

from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
# A wheel has both directories inside the package; a checkout has them next to it.
_ROOT = _PACKAGE / "_data" if (_PACKAGE / "_data").exists() else _PACKAGE.parent

DATASETS_DIRECTORY = _ROOT / "datasets"
SEARCH_SPACES_DIRECTORY = _ROOT / "search_spaces"
RECIPES_DIRECTORY = SEARCH_SPACES_DIRECTORY / "recipes"
MODEL_SPACES_DIRECTORY = SEARCH_SPACES_DIRECTORY / "models"
PORTFOLIO_PATH = SEARCH_SPACES_DIRECTORY / "portfolio.json"
PRIOR_PATH = SEARCH_SPACES_DIRECTORY / "prior.npz"
FINGERPRINTS_PATH = SEARCH_SPACES_DIRECTORY / "fingerprints.npz"
