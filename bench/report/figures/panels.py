"""Figures that are grids of self-contained panels, which a phone shows in fewer columns.

Each panel's margins are computed from its labels. Matplotlib's layout engines need three more
passes over every tick, which doubles the time of a report.
"""

import math
import unicodedata
from collections.abc import Callable
from typing import Any

import matplotlib.figure
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from matplotlib.ticker import FixedLocator, MaxNLocator
from matplotlib.transforms import Affine2D, Bbox

from bench.report.blocks import Figure
from bench.report.figures.style import PHONE_WIDTH, serialize_svg, use_style

# All lengths are in inches.
_FULL_WIDTH = 2 * PHONE_WIDTH
_LINE_HEIGHT, _TICK_LENGTH, _PADDING = 0.2, 0.1, 0.08
_LEGEND_HANDLE_WIDTH = 0.45
_PIXELS_PER_INCH = 96


class PanelFigure(matplotlib.figure.Figure):
    """A figure of equal panels. A legend above them lists the labeled artists of the first."""

    def add_panels(self, count: int, *, height: float, max_columns: int = 2) -> list[Axes]:
        """Return `count` axes, of which `max_columns` fill the page's width."""
        self._column_count = min(max_columns, count)
        self._panel_width, self._panel_height = _FULL_WIDTH / max_columns, height
        self._legend_height = 0.0
        return [self.add_axes((0, 0, 1, 1)) for _ in range(count)]

    def add_panel(self, height: float = 3.0) -> Axes:
        return self.add_panels(1, height=height)[0]

    def add_row_panel(self, row_count: int) -> Axes:
        """Return the only panel, with room for `row_count` labeled rows."""
        return self.add_panel(0.65 + 0.22 * max(row_count, 2))

    def arrange(self) -> None:
        """Add the legend, and set the figure's size and the position of each panel."""
        self._add_legend()
        width, height = self._get_size(self._column_count)
        self.set_size_inches(width, height)
        to_fractions = Affine2D().scale(1 / width, 1 / height)
        bottom = _PADDING + max(_measure_x_axis(axes.xaxis) for axes in self.axes)
        top = _PADDING + _LINE_HEIGHT * any(axes.get_title() for axes in self.axes)
        for index, axes in enumerate(self.axes):
            x, y = self._get_origin(index, self._column_count)
            y = height - y - self._panel_height
            left, right = self._measure_side_margins(axes)
            axes_width = self._panel_width - left - right
            axes_height = self._panel_height - bottom - top
            _thin_ticks(axes.xaxis, axes_width)
            bounds = (x + left, y + bottom, axes_width, axes_height)
            axes.set_position(Bbox.from_bounds(*bounds).transformed(to_fractions))
            axes.xaxis.set_label_coords(
                _center_text(axes.get_xlabel(), axes_width, right),
                (_LINE_HEIGHT - _measure_x_axis(axes.xaxis) - 0.03) / axes_height,
            )
            axes.yaxis.set_label_coords(
                (_LINE_HEIGHT - left) / axes_width,
                _center_text(axes.get_ylabel(), axes_height, top),
            )
            axes.title.set_x(_center_text(axes.get_title(), axes_width, right))

    def reflow_for_phone(self, svg: bytes) -> bytes | None:
        """Return this figure's `svg` in as many columns as fit a phone, or None if it fits."""
        column_count = max(1, int(PHONE_WIDTH / self._panel_width + 1e-9))
        if column_count >= self._column_count:
            return None
        width, height = self._get_size(column_count)
        width = max(width, PHONE_WIDTH)
        indent = (width - column_count * self._panel_width) / 2
        tiles = [
            _format_cropped_svg(
                (0, 0), ((self.get_figwidth() - width) / 2, 0), width, self._legend_height
            )
        ]
        for index in range(len(self.axes)):
            x, y = self._get_origin(index, column_count)
            source = self._get_origin(index, self._column_count)
            tiles.append(
                _format_cropped_svg((x + indent, y), source, self._panel_width, self._panel_height)
            )
        opening = f'<svg xmlns="http://www.w3.org/2000/svg" {_format_size(width, height)}>'
        source_svg = svg[svg.index(b"<svg") :].decode()
        return f'{opening}<defs><g id="all">{source_svg}</g></defs>{"".join(tiles)}</svg>'.encode()

    def _get_size(self, column_count: int) -> tuple[float, float]:
        row_count = math.ceil(len(self.axes) / column_count)
        height = self._legend_height + row_count * self._panel_height
        return column_count * self._panel_width, height

    def _get_origin(self, index: int, column_count: int) -> tuple[float, float]:
        """Return the distances of a panel from the figure's left and top edges."""
        row, column = divmod(index, column_count)
        return column * self._panel_width, self._legend_height + row * self._panel_height

    def _add_legend(self) -> None:
        handles, labels = self.axes[0].get_legend_handles_labels()
        if not labels:
            return
        entry_width = max(map(_measure_text, labels)) + _LEGEND_HANDLE_WIDTH
        row_count = math.ceil(len(labels) / max(1, int(PHONE_WIDTH / entry_width)))
        self._legend_height = _PADDING + _LINE_HEIGHT * row_count
        legend = self.legend(
            handles,
            labels,
            loc="upper center",
            ncols=math.ceil(len(labels) / row_count),
            borderaxespad=0,
            columnspacing=1,
            handlelength=1.6,
            handletextpad=0.5,
        )
        for handle in filter(None, legend.legend_handles):
            handle.set_alpha(1)

    def _measure_side_margins(self, axes: Axes) -> tuple[float, float]:
        left = _PADDING + _TICK_LENGTH + max(_measure_tick_labels(axes.yaxis), default=0)
        left += _LINE_HEIGHT * bool(axes.get_ylabel())
        x_widths = _measure_tick_labels(axes.xaxis) or [0]
        if angle := _get_label_angle(axes.xaxis):  # A rotated label extends to the left.
            return max(left, x_widths[0] * math.cos(angle)), 2 * _PADDING
        return left, _PADDING + x_widths[-1] / 2


def build_figure(
    name: str, alt_text: str, caption: str, plot: Callable[..., None], *args: Any
) -> Figure:
    """Return the block that shows `plot(figure, *args)`, where `figure` is a `PanelFigure`."""
    with use_style({"axes.titley": 1.0}):  # An automatic title position measures every tick.
        figure = PanelFigure()
        plot(figure, *args)
        figure.arrange()
        svg = serialize_svg(figure)
    return Figure(name, svg, alt_text, caption, figure.reflow_for_phone(svg))


def _measure_text(text: str) -> float:
    """Return the width of `text` in the current font, in which a wide character counts as "W"."""
    text = "".join("W" if unicodedata.east_asian_width(char) == "W" else char for char in text)
    return text_to_path.get_text_width_height_descent(text, FontProperties(), False)[0] / 72


def _center_text(text: str, axis_length: float, end_margin: float) -> float:
    """Return the axis fraction at which to center `text`, so that it ends inside the panel."""
    overhang = (_measure_text(text) - axis_length) / 2 - end_margin + _PADDING
    return 0.5 - max(overhang, 0) / axis_length


def _measure_tick_labels(axis: Axis) -> list[float]:
    labels = axis.get_major_formatter().format_ticks(list(axis.get_majorticklocs()))
    return [*map(_measure_text, labels)]


def _thin_ticks(axis: Axis, length: float) -> None:
    """Drop evenly spaced ticks whose labels would overlap, as for a narrow range at an offset."""
    if isinstance(axis.get_major_locator(), MaxNLocator):
        ticks, (low, high) = axis.get_majorticklocs(), axis.get_view_interval()
        spacing = length * (ticks[1] - ticks[0]) / (high - low)
        step = math.ceil((max(_measure_tick_labels(axis)) + _PADDING) / spacing)
        visible_ticks = [tick for tick in ticks if low <= tick <= high]
        axis.set_major_locator(FixedLocator(visible_ticks[::step]))


def _get_label_angle(axis: Axis) -> float:
    return math.radians(axis.majorTicks[0].label1.get_rotation())


def _measure_x_axis(axis: Axis) -> float:
    """Return the height of the ticks, their labels and the axis label."""
    height = _TICK_LENGTH + 0.15 + _LINE_HEIGHT * bool(axis.get_label_text())
    if angle := _get_label_angle(axis):
        height += max(_measure_tick_labels(axis)) * math.sin(angle)
    return height


def _format_size(width: float, height: float) -> str:
    return f'width="{width * _PIXELS_PER_INCH:.1f}" height="{height * _PIXELS_PER_INCH:.1f}"'


def _format_cropped_svg(
    destination: tuple[float, float], source: tuple[float, float], width: float, height: float
) -> str:
    """Return an SVG element that shows a rectangle of the whole figure at `destination`."""
    x, y = (f"{length * _PIXELS_PER_INCH:.1f}" for length in destination)
    view_box = " ".join(f"{length * _PIXELS_PER_INCH:.1f}" for length in (*source, width, height))
    size = _format_size(width, height)
    return f'<svg x="{x}" y="{y}" {size} viewBox="{view_box}"><use href="#all"/></svg>'
