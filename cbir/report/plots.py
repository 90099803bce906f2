"""An evaluation's curves as an SVG or PNG figure. Needs the `plot` extra."""

from collections.abc import Sequence
from pathlib import Path
from textwrap import fill
from typing import TYPE_CHECKING

from cbir.errors import missing_extra
from cbir.evaluation.results import Result
from cbir.outputs import replacing
from cbir.paths import PathLike
from cbir.report.curves import Chart, charts, pen
from cbir.report.targets import PLOT, SIGNATURE, check_target
from cbir.text import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_RULE, _MUTED = "#dde1e6", "#5f6975"


def write_plot(results: Sequence[Result], file: PathLike) -> None:
    """Draw precision–recall and precision-at-k side by side, with a line for each result."""
    check_target(file, PLOT)
    try:
        from matplotlib import rc_context
        from matplotlib.figure import Figure
        from matplotlib.layout_engine import ConstrainedLayoutEngine
    except ImportError as error:
        raise missing_extra("plotting", "plot") from error

    both = charts(results)
    labels = [
        fill(f"{printable(result.label)}  ({result.headline} {result.measures[result.headline]:.3f})", 60)
        for result in results
    ]
    columns = min(len(labels), 3 if max(map(len, labels)) <= 38 else 2)
    legend_lines = -(-len(labels) // columns) * max(label.count("\n") + 1 for label in labels)
    # With a fixed salt and no date, equal results give equal bytes.
    with rc_context({"svg.hashsalt": "cbir", "svg.fonttype": "none", "text.parse_math": False}):
        figure = Figure(
            figsize=(10.5, 4.5 + 0.22 * legend_lines), layout=ConstrainedLayoutEngine(w_pad=0.15, h_pad=0.12)
        )
        for place, chart in enumerate(both, 1):
            _draw(figure.add_subplot(1, 2, place), chart)
        figure.legend(figure.axes[0].lines, labels, loc="outside lower center", ncols=columns, frameon=False)
        is_svg = Path(file).suffix.lower() == ".svg"
        with replacing(file) as temporary:
            figure.savefig(temporary, dpi=150, metadata={"Date": None} if is_svg else {"comment": SIGNATURE})


def _draw(axes: "Axes", chart: Chart) -> None:
    for number, (x, y) in enumerate(chart.curves):
        color, dashes = pen(number)
        axes.plot(
            x, y, color=color, dashes=dashes, linewidth=2, clip_on=False, marker="o" if len(x) == 1 else ""
        )
    axes.set(xlim=(0, chart.x_ticks[-1]), ylim=(0, 1), xticks=chart.x_ticks, axisbelow=True)
    axes.set_title(chart.title, loc="left", fontweight="bold", pad=10)
    axes.set_xlabel(chart.x_label, color=_MUTED)
    axes.set_ylabel("Precision", color=_MUTED)
    axes.grid(color=_RULE)
    axes.tick_params(length=0, pad=6, labelcolor=_MUTED)
    axes.spines[:].set_visible(False)
