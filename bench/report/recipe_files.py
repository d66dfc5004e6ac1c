"""Write best.toml and train.py without overwriting a user's edits."""

import zlib
from pathlib import Path

from bench.config.space import Space
from bench.config.space_files import format_toml
from bench.export.training_script import generate_training_script
from bench.models.neural.spec import NetworkSpec
from bench.storage.results import Results
from bench.utils.files import write_text


def write_recipe_files(results: Results, output_directory: Path) -> None:
    """Write the exported method's best configuration as best.toml and as train.py."""
    if results.info.exported:
        params = results.models[results.info.exported].best_network.params
        recipe = format_toml(Space(name="", fixed=params)) + "\n"
        _write_unless_edited(output_directory / "best.toml", recipe)
        script = generate_training_script(results, NetworkSpec.from_params(params))
        _write_unless_edited(output_directory / "train.py", script)


def _write_unless_edited(path: Path, text: str) -> None:
    if path.exists():
        header, _, body = path.read_text("utf-8", "replace").partition("\n")
        if header != _format_checksum_header(body):
            return
    write_text(path, f"{_format_checksum_header(text)}\n{text}")


def _format_checksum_header(body: str) -> str:
    # This line is a stored format: if it changed, all existing files would count as edited.
    checksum = zlib.crc32(body.encode())
    return f"# Written by tunebench ({checksum:08x}). Once edited, it is left alone."
