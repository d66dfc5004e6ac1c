"""Colors, fonts, labels, layout helpers and SVG rendering that all figures share."""

import io
import unicodedata
import warnings
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from threading import Lock
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, FuncFormatter, LogLocator, MaxNLocator, NullLocator

from bench.report.paper import record_figure
from bench.utils.formatting import format_number
from bench.utils.process import restore_warning_filters

PHONE_WIDTH = 4.6  # In inches.
NEUTRAL_COLOR, ACCENT_COLOR = "#6b7685", "#D55E00"
MAX_SCATTER_POINTS = 10_000

# Matplotlib's rcParams are shared by all threads.
_RC_PARAMS_LOCK = Lock()

# These are from the colorblind-safe palettes of Okabe and Ito, and of Paul Tol.
_METHOD_COLORS = {
    "ensemble": ACCENT_COLOR,
    "blend": "#8C3B00",
    "portfolio": "#AA3377",
    "best_linear": "#0072B2",
    "optuna-tpe": "#332288",
    "kt-hyperband": "#44AA99",
    "random": "#DDAA33",
    "optuna-cmaes": "#EE7733",
    "optuna-gp": "#0077BB",
    "smac": "#555555",
    "optuna-hyperband": "#88CCEE",
    "optuna-asha": "#999933",
    "optuna-median": "#009E73",
    "kt-bayesian": "#882255",
    "kt-random": "#CC6677",
    "grid": "#117733",
}
_CUSTOM_TUNER_COLORS = ("#AA4499", "#661100", "#000000")

_RC_PARAMS: dict[Any, Any] = {
    # Emit text instead of paths, so that the browser can select a font for any script.
    "svg.fonttype": "none",
    "svg.hashsalt": "tunebench",
    "text.parse_math": False,
    "text.usetex": False,
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Arial"],
    "font.size": 9.5,
    "axes.titlesize": "medium",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": NEUTRAL_COLOR,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e6e9ee",
    "legend.frameon": False,
}


def get_color(method: str, kind: str = "search") -> str:
    """Return the color of `method`, which is the same in every figure."""
    if (name := method.rpartition("/")[2]) in _METHOD_COLORS:
        return _METHOD_COLORS[name]
    if kind == "search":
        return _CUSTOM_TUNER_COLORS[zlib.crc32(method.encode()) % len(_CUSTOM_TUNER_COLORS)]
    # Other baselines and recipes are always labeled by name, so they can share muted colors.
    return NEUTRAL_COLOR if kind == "baseline" else "#a08c72"


@contextmanager
def use_style(overrides: Mapping[Any, Any] | None = None) -> Iterator[None]:
    """Within the block, figures have the reports' style, with `overrides` of Matplotlib's."""
    rc_params = {**_RC_PARAMS, **(overrides or {})}
    with _RC_PARAMS_LOCK, matplotlib.rc_context(rc_params), restore_warning_filters():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def serialize_svg(figure: Figure) -> bytes:
    """Return `figure` as SVG. Call it within `use_style`."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", dpi=150, metadata={"Date": None, "Creator": None})
    record_figure(figure, buffer.getvalue())
    return buffer.getvalue()


def truncate_label(value: object, max_length: int = 28) -> str:
    """Return `value` as printable text of at most `max_length` characters, or fewer if wide."""
    text = "".join(
        character
        for character in str(value)
        if unicodedata.category(character) not in ("Cc", "Cs", "Cn")
    )
    if any(unicodedata.east_asian_width(character) == "W" for character in text):
        max_length = max_length * 3 // 5
    if len(text) <= max_length:
        return text
    # Elide the middle, where long names are least likely to differ.
    return f"{text[: max_length * 2 // 3]}…{text[-(max_length // 3 - 1) :]}"


def format_category_title(name: object, shown_count: int, count: int, max_length: int) -> str:
    """Return a panel's title, which says if only `shown_count` of `count` categories are shown."""
    suffix = f" ({shown_count} of {count:,})" if shown_count < count else ""
    return truncate_label(name, max_length - len(suffix)) + suffix


def set_row_labels(axes: Axes, labels: Sequence[object]) -> None:
    """Label the rows at y = 0, 1, 2 and so on, from the top down."""
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="x")
    axes.set_yticks(range(len(labels)), [truncate_label(label) for label in labels])
    axes.set_ylim(len(labels) - 0.4, -0.6)


def set_category_ticks(axes: Axes, categories: Sequence[object], character_count: int) -> None:
    """Label x = 0, 1, 2 and so on. Labels are rotated unless they fit in `character_count`."""
    labels = [truncate_label(category, 14) for category in categories]
    is_crowded = len(labels) * (max(map(len, labels)) + 1) > character_count
    text_kwargs: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
    axes.set_xticks(range(len(labels)), labels, **(text_kwargs if is_crowded else {}))
    axes.set_xlim(-0.5, len(labels) - 0.5)


def set_y_limits(axes: Axes, low: float, high: float) -> None:
    """Show the range from `low` to `high` with a margin, unless it is only rounding error."""
    if high - low > 1e-9 * abs(high):
        axes.set_ylim(low - 0.07 * (high - low), high + 0.07 * (high - low))


def draw_row_intervals(
    axes: Axes, intervals: np.ndarray, colors: Sequence[str], limits: tuple[float, float]
) -> None:
    """Draw a point and a bar per (low, estimate, high) row of `intervals`, within `limits`.

    A clipped estimate is a triangle, and a clipped end of its interval a hollow one.
    """
    y, row_colors = np.arange(len(intervals)), np.array(colors)
    low, estimate, high = intervals.T
    is_below, is_above = estimate < limits[0], estimate > limits[1]
    is_clipped = is_below | is_above
    # A solid bar that starts at the axis limit would look like the longest bar of a bar chart.
    styles: Any = [":" if value else "-" for value in is_clipped]
    axes.hlines(y, low.clip(*limits), high.clip(*limits), colors=colors, linestyles=styles, lw=2)
    for values, is_selected, marker, is_filled in (
        (low, (low < limits[0]) & ~is_below, "<", False),
        (high, (high > limits[1]) & ~is_above, ">", False),
        (estimate, ~is_clipped, "o", True),
        (estimate, is_below, "<", True),
        (estimate, is_above, ">", True),
    ):
        if is_selected.any():
            x, edge_colors = values[is_selected].clip(*limits), row_colors[is_selected]
            face_colors = edge_colors if is_filled else "white"
            axes.scatter(
                x, y[is_selected], 30, face_colors, marker=marker, edgecolors=edge_colors, zorder=3
            )


def _format_tick_with_si_prefix(value: float, _position: int) -> str:
    for factor, prefix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if 1e4 <= abs(value) < 1e12 and abs(value) >= factor:
            return f"{value / factor:.10g}{prefix}"
    return f"{value:z.10g}"


def set_linear_ticks(*axis_objects: Axis, max_intervals: int = 5) -> None:
    """Set evenly spaced ticks at round values, abbreviating large values as in "20k"."""
    for axis in axis_objects:
        axis.set_major_locator(MaxNLocator(max_intervals, steps=[1, 2, 2.5, 5, 10], min_n_ticks=2))
        axis.set_major_formatter(FuncFormatter(_format_tick_with_si_prefix))


def set_percent_ticks(axis: Axis) -> None:
    set_linear_ticks(axis)
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{100 * value:z.6g}%"))


def set_log_ticks(axis: Axis, max_ticks: int = 6) -> None:
    """Set readable ticks on `axis`, whose scale must already be logarithmic."""
    low, high = sorted(axis.get_view_interval())
    if high / low < 4:
        set_linear_ticks(axis, max_intervals=min(4, max_ticks))
    else:
        ticks_per_decade = max_ticks / np.log10(high / low)
        multiples = (
            (1, 2, 5) if ticks_per_decade > 3.5 else (1, 3) if ticks_per_decade > 1.8 else (1,)
        )
        ticks = LogLocator(subs=multiples, numticks=max_ticks + 1).tick_values(low, high)
        axis.set_major_locator(FixedLocator([tick for tick in ticks if low <= tick <= high]))
        axis.set_major_formatter(FuncFormatter(lambda value, _: format_number(value, 2)))
    axis.set_minor_locator(NullLocator())


def draw_scatter(axes: Axes, x: Any, y: Any, color: str, label: str | None = None) -> None:
    """Draw at most `MAX_SCATTER_POINTS` points, rasterized if there are many."""
    sample = slice(None, None, len(x) // MAX_SCATTER_POINTS + 1)
    x, y, rasterized = np.asarray(x)[sample], np.asarray(y)[sample], len(x) > 150
    size, alpha = (3, 0.4) if len(x) > 500 else (4, 0.6)
    axes.plot(
        x, y, "o", ms=size, mew=0, alpha=alpha, color=color, label=label, rasterized=rasterized
    )
