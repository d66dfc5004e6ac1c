"""Read the figures and tables of a report without parsing its files."""

from contextlib import contextmanager
from unittest.mock import patch

import pandas as pd

from bench.report.blocks import Figure
from bench.report.figures import panels


@contextmanager
def capture_figures():
    """Within the block, `Figure.svg` is the arranged Matplotlib figure, which is not drawn."""
    with (
        patch.object(panels, "serialize_svg", lambda figure: figure),
        patch.object(panels.PanelFigure, "reflow_for_phone", return_value=None),
    ):
        yield


def draw_figure(plot, *args):
    with capture_figures():
        return panels.build_figure("", "", "", plot, *args).svg


def get_figures(blocks):
    return {block.name: block.svg for block in blocks if isinstance(block, Figure)}


def to_frame(table):
    """Return the sort values of a table's cells, or their text if they have none."""
    rows = [
        [cell.text if cell.sort_value is None else cell.sort_value for cell in row]
        for row in table.cells
    ]
    return pd.DataFrame(rows, columns=table.header)
