"""The verdict on each arm, in words and as the report's first part."""

from collections.abc import Mapping, Sequence

from smallobj.evaluation.intervals import HELPS, HURTS, UNSURE, Difference
from smallobj.report import charts
from smallobj.report.page import Block, Charts, Section, Statement
from smallobj.report.score_parts import Arms
from smallobj.report.tables import Cell, Change, Table, fraction, points
from smallobj.sizes import COLUMNS

Differences = Mapping[str, Difference | None]
"""By size. `None` where there is nothing to find."""

_PAINTS = {HELPS: "#009e73", HURTS: "#d55e00", UNSURE: charts.GREY}
_CAUTION = "#e69f00"


def interval_text(difference: Difference) -> str:
    """Its two ends in points."""
    return f"{points(difference.low, True)} to {points(difference.high, True)}"


def ap_name(size: str) -> str:
    return "overall AP" if size == "all" else f"{size} AP"


def verdict_text(differences: Differences) -> str:
    """What an arm does to small objects, and any other size that it clearly changes."""
    if not (small := differences["small"]):
        text = "There are no small objects to score."
    else:
        opening = "Cannot tell yet for" if small.verdict == UNSURE else small.verdict.capitalize()
        caveat = "" if small.covers_seeds else ", without seed noise"
        text = (
            f"{opening} small objects: {points(small.mean, True)} points of AP "
            f"(95% interval {interval_text(small)}{caveat})."
        )
    for verdict in (HURTS, HELPS):
        if clear := [
            f"{ap_name(size)} ({points(difference.mean, True)})"
            for size, difference in differences.items()
            if size != "small" and difference and difference.verdict == verdict
        ]:
            text += f" It {verdict} {' and '.join(clear)}."
    return text


def _colour(differences: Differences) -> str:
    verdicts = {size: d.verdict for size, d in differences.items() if d}
    small = verdicts.get("small", UNSURE)
    return _CAUTION if small != HURTS and HURTS in verdicts.values() else _PAINTS[small]


def verdict_section(
    arms: Arms,
    differences: Mapping[str, Differences],
    verdicts: Mapping[str, str],
    cautions: Sequence[str],
) -> Section:
    """Each arm against the first."""
    known = {
        size: {name: d for name, sizes in differences.items() if (d := sizes[size])}
        for size in COLUMNS
    }
    every = [d for by_arm in known.values() for d in by_arm.values()]
    span = 100 * min(d.low for d in every), 100 * max(d.high for d in every)
    drawn = [
        charts.intervals(
            size,
            {
                name: (100 * d.low, 100 * d.mean, 100 * d.high, _PAINTS[d.verdict])
                for name, d in by_arm.items()
            },
            span,
        )
        for size, by_arm in known.items()
        if by_arm
    ]
    rows: list[list[Cell]] = [
        [name, size, d.verdict, *map(Change, (d.mean, d.low, d.high))]
        for name, sizes in differences.items()
        for size, d in sizes.items()
        if d
    ]
    runs: list[list[Cell]] = [
        [name, number, *map(fraction, run.scores.map.values())]
        for name, own in arms.items()
        for number, run in enumerate(own, 1)
    ]
    header = ["arm", "size", "verdict", "difference", "low", "high"]
    caption = f"Difference in AP from {next(iter(arms))}, with its 95% interval"
    blocks: list[Block] = [
        *(Statement(f"{n}: {verdicts[n]}", _colour(d)) for n, d in differences.items()),
        *cautions,
        Charts(drawn, _PAINTS),
        Table("comparison", caption, header, rows, labels=3),
        Table("runs", "Each run's AP", ["arm", "run", *COLUMNS], runs),
    ]
    return Section("Verdict", blocks)
