"""Write the files of a run or a suite that can be rebuilt from the store.

Files always spell options as command-line flags, so that their content does not depend on which
interface wrote them.
"""

from collections.abc import Mapping
from pathlib import Path

from bench.analysis.run import Analysis
from bench.config.flags import format_flag
from bench.errors import use_option_formatter
from bench.report.blocks import BulletList, Document, Section, Verdict
from bench.report.data_files import write_data_files
from bench.report.recipe_files import write_recipe_files
from bench.report.render import render_html_fragment, write_document
from bench.report.sections import data, diagnostics, model, provenance, search, verdict, words
from bench.report.suite import build_suite_document
from bench.report.verdict import format_verdict, list_notes
from bench.storage.directory import is_in_suite
from bench.utils.formatting import format_count


@use_option_formatter(format_flag)
def write_outputs(analysis: Analysis, output_directory: Path) -> None:
    """Write a run's data files, recipe files and reports."""
    write_data_files(analysis, output_directory)
    write_recipe_files(analysis.results, output_directory)
    write_document(build_run_document(analysis, is_in_suite(output_directory)), output_directory)


@use_option_formatter(format_flag)
def write_suite(
    analyses: Mapping[str, Analysis], missing: Mapping[str, str], output_directory: Path
) -> None:
    """Write a suite's reports. `missing` maps each dataset that has no run to its error."""
    write_document(build_suite_document(analyses, missing), output_directory)


def render_notebook_html(analysis: Analysis) -> str:
    """Return a run's verdict, leaderboard and notes as an HTML fragment."""
    return render_html_fragment(
        [
            Verdict(format_verdict(analysis)),
            verdict.build_leaderboard_table(analysis),
            BulletList(list_notes(analysis)),
        ]
    )


def build_run_document(analysis: Analysis, in_suite: bool = False) -> Document:
    """Return a run's report, with a link to the suite's report if `in_suite` is true."""
    table = analysis.results.table
    unit = f" ({table.info.unit})" if table.info.unit else ""
    features = format_count(table.features.shape[1], "feature")
    return Document(
        table.info.name,
        f"Predicting {table.info.target}{unit} from {features}, on {table.row_count:,} rows",
        [
            verdict.build_section(analysis),
            Section(
                "Model",
                [
                    *model.build_blocks(analysis),
                    *diagnostics.build_blocks(analysis),
                    *words.build_blocks(analysis),
                ],
            ),
            *search.build_sections(analysis),
            data.build_section(analysis),
            provenance.build_section(analysis),
        ],
        in_suite,
    )
