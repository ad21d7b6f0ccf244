"""Set arms against any one of them, from their saved predictions."""

from smallobj import compare
from smallobj.report.tables import points
from smallobj.report.verdict_parts import interval_text


def print_against(baseline, files, dataset, options, **scoring):
    """`files` has each arm's predictions, one for each seed."""
    ordered = {baseline: files[baseline], **files}
    print(f"Against {baseline}:")
    for name, arm in compare(dataset, options, predictions=ordered, **scoring).arms.items():
        changes = (
            f"{points(d.mean, True)} ({interval_text(d)})"
            for d in (arm.difference or {}).values()
            if d
        )
        print(name, *map(points, arm.map.values()), *changes, sep=" | ", flush=True)
