"""The report's parts on detectors: scores, curves and errors, for one arm or several."""

from collections.abc import Mapping, Sequence

import numpy as np

from smallobj.evaluation.ap import RECALLS
from smallobj.evaluation.diagnosis import FATES, FAULTS, Diagnosis
from smallobj.evaluation.scores import mean, mean_scores
from smallobj.report import charts
from smallobj.report.dataset_parts import size_axis
from smallobj.report.page import Block, Charts, Section
from smallobj.report.tables import Cell, Fraction, Table, fraction
from smallobj.sizes import BUCKETS, COLUMNS, Sizes

Arms = Mapping[str, Sequence[Diagnosis]]
"""Each arm's runs. The report shows their mean."""

_MOST_CLASS_CURVES = 30
_PAINTS = {
    "found": "#009e73",
    "badly placed": "#e69f00",
    "wrong class": "#cc79a7",
    "missed": "#374151",
    "duplicate": "#56b4e9",
    "background": "#b8bec7",
}


def spoken(key: str) -> str:
    return key.replace("_", " ")


def scores_section(arms: Arms) -> Section:
    """AP per class and size."""
    means: list[list[Cell]] = []
    rows: list[list[Cell]] = []
    for name, runs in arms.items():
        scores = mean_scores([run.scores for run in runs])
        means.append([name, *map(fraction, scores.map.values()), *scores.totals.values()])
        rows += [
            [name, class_name, *map(fraction, ap.values()), *scores.objects[class_name].values()]
            for class_name, ap in scores.ap.items()
        ]
    columns = [*(f"{c} AP" for c in COLUMNS), *(f"{c} objects" for c in COLUMNS)]
    blocks = [
        Table("map", "Mean over the classes", ["arm", *columns], means),
        Table("ap", "By class", ["arm", "class", *columns], rows, labels=2),
    ]
    return Section("Scores", blocks)


def size_curve_section(arms: Arms, sizes: Sizes) -> Section:
    """AP and recall against size."""
    ranges = next(iter(arms.values()))[0].size_curve
    fields = {"ap": "AP", "recall": "recall", "recall_at_min_score": "recall at the cut-off"}
    curves = {
        key: {
            name: [
                mean(getattr(run.size_curve[n], key) for run in runs) for n in range(len(ranges))
            ]
            for name, runs in arms.items()
        }
        for key in fields
    }
    rows: list[list[Cell]] = [
        [
            name,
            sizes.label(span.above),
            sizes.label(span.up_to) if span.up_to else None,
            span.objects,
            *(fraction(curves[key][name][n]) for key in fields),
        ]
        for name in arms
        for n, span in enumerate(ranges)
        if span.objects
    ]
    titles = {"ap": "AP", "recall": "Recall, with detections of any score"}
    drawn = [charts.against_size(text, size_axis(sizes), curves[k]) for k, text in titles.items()]
    header = ["arm", "above", "up to", "objects", *fields.values()]
    blocks: list[Block] = [
        "AP is a mean over classes, and recall counts all objects alike. A range with few objects "
        "is noisy.",
        Charts(drawn, charts.colours(list(arms))),
        Table("size_curve", "By range of size", header, rows),
    ]
    return Section("Against size", blocks)


def errors_section(arms: Arms) -> Section:
    """What became of the objects, and what the false detections are."""
    blocks: list[Block] = []
    several = len(arms) > 1
    for part, kinds, title in (
        ("objects", FATES, "Objects to find"),
        ("false_detections", FAULTS, "False detections"),
    ):
        counts = {
            (name, size): {
                spoken(kind): float(np.mean([getattr(r.errors[size], part)[kind] for r in runs]))
                for kind in kinds
            }
            for size in COLUMNS
            for name, runs in arms.items()
        }
        bars = {
            f"{size}, {name}" if several else size: parts
            for (name, size), parts in counts.items()
            if size in BUCKETS
        }
        legend = {spoken(kind): _PAINTS[spoken(kind)] for kind in kinds}
        rows: list[list[Cell]] = [[*key, *parts.values()] for key, parts in counts.items()]
        blocks += [
            Charts([charts.shares(title, bars, legend)], legend),
            Table(part, f"{title}, counted", ["arm", "size", *legend], rows, labels=2),
        ]
    cuts = sorted({f"{run.min_score:.3g}" for runs in arms.values() for run in runs}, key=float)
    span = cuts[0] if len(cuts) == 1 else f"{cuts[0]} to {cuts[-1]}, by run"
    intro = (
        f"This part counts the detections from a cut-off score up ({span}). Unless --min-score "
        "sets it, it leaves as many detections as there are objects. AP has no cut-off."
    )
    return Section("Errors", [intro, *blocks])


def precision_section(arms: Arms, classes: Sequence[str]) -> Section:
    """Precision against recall per size, as a mean over the classes and for each."""
    present = next(iter(arms.values()))[0].precisions

    def curves(size: str, labels: Sequence[int]) -> dict[str, np.ndarray]:
        return {
            name: np.mean([run.precisions[size][n] for run in runs for n in labels], axis=0)
            for name, runs in arms.items()
        }

    means = {size: curves(size, list(labels)) for size, labels in present.items() if labels}
    legend = charts.colours(list(arms))
    blocks: list[Block] = [
        "Precision in percent, as a mean over the classes.",
        Charts([charts.precision_recall(*pair) for pair in means.items()], legend),
    ]
    if 1 < len(classes) <= _MOST_CLASS_CURVES:
        drawn = [
            charts.precision_recall(f"{name}, {size}", curves(size, [label]))
            for label, name in enumerate(classes)
            for size in means
            if label in present[size]
        ]
        blocks.append(Charts(drawn, legend, folded="By class"))
    rows: list[list[Cell]] = [
        [name, size, recall, Fraction(precision)]
        for size, series in means.items()
        for name, curve in series.items()
        for recall, precision in zip(RECALLS.tolist(), curve.tolist(), strict=True)
    ]
    header = ["arm", "size", "recall", "precision"]
    blocks.append(Table("precision_recall", "The mean curves", header, rows, shown=False))
    return Section("Precision and recall", blocks)
