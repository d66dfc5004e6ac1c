"""Turn the options of a run into a plan for one table."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, fields, replace

from bench.config.names import BLEND, ENSEMBLE, NETWORK, PREDICTION_COLUMNS
from bench.config.settings import DEFAULT_TUNERS, Settings
from bench.config.space import Space
from bench.data.table import Table
from bench.errors import InputError, format_option
from bench.models.baselines import BASELINES
from bench.models.custom.learner import CustomModel
from bench.models.custom.parsing import load_models
from bench.models.neural.learner import NetworkLearner
from bench.models.neural.spaces import load_recipe, load_space
from bench.search.plan import FixedMethod, Plan, SearchedMethod
from bench.search.tuner_runner import TIMEOUT_SECONDS
from bench.tuners.specs import TunerSpec, parse_tuners
from bench.workflows.options import Options, RunOptions

# A model that needs more of the time limit for one fit could not finish its folds.
_MAX_FIT_FRACTION = 0.1


@dataclass(frozen=True, kw_only=True)
class RunPlan(Plan):
    """A plan, with the inputs that its methods were made from."""

    space: Space
    tuners: dict[str, TunerSpec]
    recipes: tuple[Space, ...]
    models: tuple[CustomModel, ...]
    skipped_searches: dict[str, str]
    """The reason why each of these searches is not possible."""


def make_plan(options: RunOptions, table: Table, row_count: int | None = None) -> RunPlan:
    """Return the plan, with the space for `row_count` rows: by default, all training rows."""
    space = load_space(options.space, row_count or table.training_row_count, table)
    trial_count = space.trials if options.trials is None else options.trials
    options = replace(options, trials=trial_count, folds=options.folds or space.folds)
    recipes, models = _load_recipes(options, table), _parse_models(options, table)
    tuners = parse_tuners(DEFAULT_TUNERS if options.tuners is None else options.tuners)
    if not trial_count:
        tuners = []
    elif not tuners:
        skip = format_option("trials", 0)
        raise InputError(f"No tuner is named. Use {skip} to skip the search.", "tuners")
    _check_unique_names(m.name for methods in (tuners, recipes, models) for m in methods)

    network_tuners = tuners if options.networks else []
    candidates = {t.name: SearchedMethod(t, NetworkLearner, space) for t in network_tuners}
    if options.tuners is not None:
        for tuner in network_tuners:
            tuner.check_space(space)
            tuner.check_arguments(space)
    for model in models:
        candidates |= _create_model_searches(model, tuners)
    skipped = {
        name: reason
        for name, method in candidates.items()
        if (reason := method.tuner.get_incompatibility_reason(method.space))
    }
    searched = {name: method for name, method in candidates.items() if name not in skipped}
    fixed = {
        r.name: FixedMethod("recipe", NetworkLearner.create_learner(r.fixed), r.description)
        for r in recipes
    }
    for model in models:
        if model.space is None:
            description = f"your {model.description}, with its own settings"
            fixed[model.name] = FixedMethod("model", model.create_learner({}), description)
    return RunPlan(
        extract_settings(options),
        searched,
        fixed,
        # A custom model is scored on whole folds, as its own library would score it.
        search_rows=None if models else space.search_rows,
        space=space,
        tuners={method.tuner.name: method.tuner for method in searched.values()},
        recipes=tuple(recipes),
        models=tuple(models),
        skipped_searches=skipped,
    )


def extract_settings(options: Options) -> Settings:
    return Settings(**{field.name: getattr(options, field.name) for field in fields(Settings)})


def _create_model_searches(
    model: CustomModel, tuners: list[TunerSpec]
) -> dict[str, SearchedMethod]:
    if (space := model.space) is None:
        return {}
    reasons = [tuner.get_incompatibility_reason(space) for tuner in tuners]
    if all(reasons):
        reason = reasons[0] if reasons else f"{format_option('trials')} is 0"
        raise InputError(f"No tuner can search the model {model.name}: {reason}.", "tuners")
    return {f"{model.name}/{t.name}": SearchedMethod(t, model, space, model.name) for t in tuners}


def _parse_models(options: RunOptions, table: Table) -> list[CustomModel]:
    models = load_models(options.models, table, options.metric)
    if options.time_limit is None:
        return models
    timeout = max(TIMEOUT_SECONDS, options.time_limit * _MAX_FIT_FRACTION)
    return [replace(model, fit_timeout_seconds=timeout) for model in models]


def _load_recipes(options: RunOptions, table: Table) -> list[Space]:
    is_default = options.networks and options.engine == "numba"
    has_tutorials = is_default if options.tutorials is None else options.tutorials
    recipes: list[Space] = []
    for spec in (*(table.info.recipes if has_tutorials else ()), *options.recipes):
        if (recipe := load_recipe(spec)) not in recipes:
            recipes.append(recipe)
    return recipes


def _check_unique_names(names: Iterable[str]) -> None:
    reserved = [*PREDICTION_COLUMNS, ENSEMBLE, BLEND, NETWORK, *BASELINES]
    for name, count in Counter([*reserved, *names]).items():
        if count > 1:
            raise InputError(
                f"The name {name!r} is taken. Give your tuner or model another label, or your "
                "recipe another `name`."
            )
