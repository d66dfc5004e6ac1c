"""Generate train.py, which trains one configuration in Keras and scores it on a fold."""

from importlib.resources import files

import jinja2

from bench.data.encoding import DATE_CYCLES
from bench.export.snippets import generate_training_code
from bench.export.usage_code import has_plain_names
from bench.io.limits import MAX_CATEGORIES, MIN_CATEGORY_COUNT
from bench.models.neural.spec import NetworkSpec
from bench.models.preprocessing import PIECEWISE_BINS, count_piecewise_bins, fit_target_map
from bench.storage.results import Results


def generate_training_script(results: Results, spec: NetworkSpec) -> str:
    """Return the source of a script that trains `spec` and scores it on the last outer fold."""
    table, schema, settings = results.table, results.schema, results.info.settings
    uses_shuffled_folds = all(array is None for array in (table.groups, table.order, table.holdout))
    is_rmsle = settings.metric == "rmsle"
    is_piecewise = spec.scaler in PIECEWISE_BINS
    is_weighted = bool(table.info.weight) or settings.metric == "mape"
    template = files(__package__ or "").joinpath("train.py.jinja").read_text("utf-8")
    environment = jinja2.Environment(
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["repr"] = repr
    return environment.from_string(template).render(
        csv_path=uses_shuffled_folds
        and has_plain_names(table.info)
        and table.info.standard_csv_path,
        info=table.info,
        schema=schema,
        settings=settings,
        spec=spec,
        periods=[*dict.fromkeys(cycle.period for cycle in DATE_CYCLES)],
        bin_count=count_piecewise_bins(spec.scaler, len(schema.numeric)) if is_piecewise else 0,
        min_frequency=MIN_CATEGORY_COUNT,
        max_categories=MAX_CATEGORIES + 1,
        is_rmsle=is_rmsle,
        is_log_target=is_rmsle or fit_target_map(table.target, spec.target_scaler).log,
        is_weighted=is_weighted,
        training_code=generate_training_code(spec, is_weighted),
    )
