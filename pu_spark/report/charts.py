"""The report's charts, as SVG. They hold numbers and fixed words only, never a user's text."""

import base64
import io
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

_BLUE, _ORANGE, _GRAY = "#2563a8", "#d9730d", "#8a919c"


def _axes(x_label: str, y_label: str) -> Axes:
    axes = Figure((5.2, 3.2)).add_axes((0.15, 0.16, 0.73, 0.8))
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    axes.yaxis.set_major_formatter(lambda share, _: f"{100 * share:.3g}%")
    return axes


def _data_uri(axes: Axes) -> str:
    svg = io.BytesIO()
    axes.figure.savefig(svg, format="svg", metadata={"Date": None})  # type: ignore[union-attr]
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def distributions(histogram: dict[str, Any], x_label: str) -> str:
    """The histograms in a run's profile, one over the other."""
    axes = _axes(x_label, "Share of the rows")
    for (name, shares), color in zip(reversed(histogram["shares"].items()), (_BLUE, _ORANGE), strict=False):
        axes.stairs(shares, histogram["edges"], fill=True, alpha=0.6, color=color, label=name)
    axes.legend(frameon=False)
    return _data_uri(axes)


def recall(budgets: list[float], recalls: list[float], unlabeled_rows: int) -> str:
    """Recall against the rows reviewed. `budgets` are shares of the unlabeled rows."""
    rows = [share * unlabeled_rows for share in budgets]
    axes = _axes("Rows reviewed, from the top", "Positives found")
    axes.plot(rows, recalls, color=_ORANGE, linewidth=2, label="by score")
    axes.plot(rows, budgets, color=_GRAY, linestyle="--", label="at random")
    axes.set(xscale="log", ylim=(0, 1.02))
    axes.minorticks_off()
    axes.xaxis.set_major_formatter(lambda count, _: f"{count:,.0f}")
    axes.legend(frameon=False)
    return _data_uri(axes)


def entropy_window(bins: list[dict[str, Any]]) -> str:
    """DPS's histogram, entropy curve and window, from the rows of `confidence_histogram`."""
    bins = sorted(bins, key=lambda each: each["lower"])
    edges = [each["lower"] for each in bins] + [1]
    axes = _axes("Label confidence", "Share of the rows")
    if window := [each for each in bins if each["is_in_window"]]:
        axes.axvspan(window[0]["lower"], window[-1]["upper"], color=_GRAY, alpha=0.25, label="window")
    axes.stairs([each["share"] for each in bins], edges, fill=True, alpha=0.6, color=_BLUE, label="rows")
    curve = axes.twinx()
    curve.plot(edges[:-1], [each["entropy"] for each in bins], color=_ORANGE, linewidth=2)
    curve.set_ylabel("Entropy of the rows above", color=_ORANGE)
    curve.spines["top"].set_visible(False)
    axes.legend(frameon=False, loc="center left")
    return _data_uri(axes)
