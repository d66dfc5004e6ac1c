"""The Reproducibility section: the command, seeds and environment of a run."""

from bench.analysis.run import Analysis
from bench.config.space_files import format_toml
from bench.report.blocks import Block, CodeBlock, Collapsible, Paragraph, Section, TableBlock
from bench.utils.formatting import format_duration


def build_section(analysis: Analysis) -> Section:
    results = analysis.results
    info, settings = results.info, results.info.settings
    properties = {
        "Seed": f"{settings.seed} (tuners: {settings.tuner_seed})",
        "Folds": f"{len(results.splits)} outer in total, {settings.folds} inner",
        "Engine": settings.engine,
        "Training": f"{info.fits:,} networks, {info.epochs:,} epochs",
        "Latest invocation": f"{format_duration(info.seconds)} of training",
        "Data (SHA-256)": results.table.info.checksum,
        "Versions": ", ".join(f"{name} {version}" for name, version in info.versions.items()),
        "Machine": info.machine,
    }
    blocks: list[Block] = [
        CodeBlock("sh", info.command)
        if info.command
        else Paragraph("This run was created by calling bench.run with Python objects."),
        Paragraph("The results are identical on the same CPU type with the same library versions."),
        TableBlock(["Property", "Value"], list(properties.items())),
    ]
    if info.tuners:
        space = CodeBlock("toml", format_toml(results.space))
        blocks.append(Collapsible("Search space, as resolved for this table", [space]))
    return Section("Reproducibility", blocks)
