PYTHON ?= python3
BIN := .venv/bin
# Packages are installed uncompiled, for speed. With this variable set, every import would recompile them.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-extras engine lint docs compare lowest

run: .venv/installed  ## Run the benchmark on auto_mpg
	$(BIN)/python -m bench run --dataset auto_mpg

test: engine
	$(BIN)/python -m pytest -n auto --dist loadfile

engine: .venv/installed  ## Compile the engine once, instead of in each test process
	$(BIN)/python -c 'from bench.models.neural.compilation import load_engine; load_engine()'

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

docs: .venv/installed  ## Generate docs/api.md from the docstrings
	$(BIN)/python -m scripts.generate_api_docs

REVISION ?= HEAD
compare: .venv/installed  ## Fail if the working tree is slower than REVISION
	$(BIN)/python -m benchmarks.compare $(REVISION)

LOWEST := .venv/lowest
lowest: .venv/installed  ## Run the benchmark and the tests on the lowest allowed dependency versions
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(LOWEST)
	$(BIN)/uv pip install --quiet --python $(LOWEST) --resolution lowest-direct --editable '.[dev]'
	$(LOWEST)/bin/python -m bench run --dataset auto_mpg --out $(LOWEST)/run
	$(LOWEST)/bin/python -m bench report $(LOWEST)/run
	$(LOWEST)/bin/python -m pytest -n auto --dist loadfile

EXTRAS ?= .venv/extras
test-extras: $(EXTRAS)/installed  ## Run the slow tests, and those that need large optional dependencies
	$(EXTRAS)/bin/python -m pytest -m '' -k 'slow or smac or optuna-gp or optuna_gp or catboost or xgboost'

$(EXTRAS)/installed: pyproject.toml
	$(PYTHON) -m venv $(EXTRAS)
	$(EXTRAS)/bin/python -m pip install --quiet uv
	$(EXTRAS)/bin/uv pip install --quiet --python $(EXTRAS) --editable '.[dev,catboost,gp,peers,smac,xgboost]'
	touch $@

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv  # uv installs four times as fast as pip.
	$(BIN)/uv pip install --quiet --python .venv --editable '.[dev]'
	touch $@
