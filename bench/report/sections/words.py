"""The part of the Model section on the words that matter most in each text column."""

from bench.analysis.run import Analysis
from bench.analysis.words import compute_word_effects
from bench.report.blocks import (
    Block,
    Heading,
    Paragraph,
    TableBlock,
    make_number_cell,
    make_percent_cell,
)
from bench.utils.formatting import format_list


def build_blocks(analysis: Analysis) -> list[Block]:
    results = analysis.results
    candidates = (analysis.recommended, results.info.explained, results.info.exported)
    methods = [name for name in candidates if name in results.models]
    method = next((name for name in methods if name and results.models[name].can_predict), None)
    if not (results.table.info.text_names and method):
        return []
    effects = compute_word_effects(results, results.models[method])
    blocks: list[Block] = [Heading("Words")]
    if any(effects.values()):
        blocks.append(
            Paragraph(
                f"A word's effect is how much it changes the prediction of {method}, on average "
                "over training rows that contain it. Words that occur together share their effect."
            )
        )
    for name, words in effects.items():
        largest = max((abs(word.effect) for word in words), default=0.0)
        rows = [
            [word, make_percent_cell(row_fraction), make_number_cell(effect, 3, like=largest)]
            for word, row_fraction, effect in words
        ]
        header = [f"Word in {name}", "Rows", f"Effect on {results.table.info.target}"]
        blocks.append(TableBlock(header, rows))
    if unused_names := [name for name in results.table.info.text_names if name not in effects]:
        blocks.append(
            Paragraph(
                f"{method} does not use the words of {format_list(unused_names)}. Words are used "
                "only if they lower the error on held-out training rows."
            )
        )
    return blocks
