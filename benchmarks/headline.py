"""Accuracy against speed, for each effort and every peer, on a large set and a small one."""

from argparse import Namespace
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import median

from contests import CORES, EFFORTS, LARGE_SET, PEERS, SMALL_SET, contest, our_score
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter
from measuring import Bench
from turns import ratio

PANELS = {LARGE_SET: "banking77, all rows", SMALL_SET: "banking77, five rows a class"}
RIVAL_SPEED = 0.5
OUR_COLOUR, PEER_COLOUR = "tab:blue", "dimgrey"
# Where a label may stand, in points from its marker, with its alignment.
LABEL_PLACES = [
    ((0, 6), "center", "bottom"),
    ((0, -6), "center", "top"),
    ((7, 0), "left", "center"),
    ((-7, 0), "right", "center"),
    ((4, -5), "left", "top"),
    ((-4, -5), "right", "top"),
    ((4, 5), "left", "bottom"),
    ((-4, 5), "right", "bottom"),
]


@dataclass(frozen=True)
class Entry:
    """`speeds` has the turns' texts a second on one core and, for keras-mvn, on two."""

    title: str
    accuracy: float
    speeds: list[list[float]]


def headline(bench: Bench, options: Namespace) -> Iterator[dict]:
    panels = {title: _entries(bench, options, name) for name, title in PANELS.items()}
    for title, (ours, peers) in panels.items():
        for entry in (*ours, *peers):
            row = {"Data": title, "Model": entry.title, "Accuracy": f"{entry.accuracy:.1f}"}
            speeds = dict(zip(CORES, entry.speeds, strict=False))
            row |= {f"Texts a second, {on}": f"{median(each):,.0f}" for on, each in speeds.items()}
            if entry in ours:
                for on, each in speeds.items():
                    row[f"More accurate and over half as fast, {on}"] = _rivals(entry.accuracy, each, peers)
            yield row
    if options.plot:
        _draw(panels).savefig(options.plot, dpi=100)


def _entries(bench: Bench, options: Namespace, name: str) -> tuple[list[Entry], list[Entry]]:
    found = contest(bench, options, name)
    ours = [
        Entry(f"`{effort}`", our_score(bench, name, effort)["accuracy"], [found[on][effort] for on in CORES])
        for effort in EFFORTS
    ]
    return ours, [
        Entry(PEERS[peer], found[peer]["accuracy"], [found[peer]["speed"]]) for peer in PEERS if peer in found
    ]


def _rivals(accuracy: float, speeds: list[float], peers: list[Entry]) -> str:
    better = ((peer.title, ratio(peer.speeds[0], speeds)) for peer in peers if peer.accuracy > accuracy)
    return "; ".join(f"{title} ({speed:.1f}x)" for title, speed in better if speed > RIVAL_SPEED) or "none"


def _draw(panels: dict[str, tuple[list[Entry], list[Entry]]]) -> Figure:
    figure = Figure((10, 4.2), layout="constrained")
    for axes, (title, (ours, peers)) in zip(figure.subplots(1, 2, sharex=True), panels.items(), strict=True):
        (on_one, accuracies), (on_two, _) = _points(ours), _points(ours, 1)
        axes.hlines(accuracies, on_one, on_two, OUR_COLOUR, linewidth=0.8)
        axes.plot(on_two, accuracies, "o", color=OUR_COLOUR, fillstyle="none", label="keras-mvn, two cores")
        axes.plot(on_one, accuracies, "o", color=OUR_COLOUR, label="keras-mvn, one core")
        axes.plot(*_points(peers), "s", color=PEER_COLOUR, label="peers, one core")
        axes.set(title=title, xscale="log", xlabel="texts a second", ylabel="test accuracy, %")
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.margins(0.12, 0.12)
        axes.grid(alpha=0.25)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    figure.draw_without_rendering()
    for axes, (ours, peers) in zip(figure.axes, panels.values(), strict=True):
        _label(axes, ours, peers)
    return figure


def _points(entries: list[Entry], place: int = 0) -> tuple[list[float], list[float]]:
    return [median(entry.speeds[place]) for entry in entries], [entry.accuracy for entry in entries]


def _label(axes: Axes, ours: list[Entry], peers: list[Entry]) -> None:
    """Puts each name where it covers the fewest markers and earlier names."""
    markers = axes.transData.transform([point for line in axes.lines for point in line.get_xydata()])
    taken = []
    for entry in (*ours, *peers):
        title, point = entry.title.strip("`"), (median(entry.speeds[0]), entry.accuracy)
        style = {"textcoords": "offset points", "color": OUR_COLOUR if entry in ours else PEER_COLOUR, "size": 9}
        labels = [axes.annotate(title, point, offset, ha=ha, va=va, **style) for offset, ha, va in LABEL_PLACES]
        boxes = [label.get_window_extent() for label in labels]
        clashes = [
            box.padded(4).count_contains(markers) + box.count_overlaps(taken) + (box.x1 > axes.bbox.x1) for box in boxes
        ]
        best = clashes.index(min(clashes))
        taken.append(boxes[best])
        for label in labels[:best] + labels[best + 1 :]:
            label.remove()
