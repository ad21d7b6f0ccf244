"""Time scoring against three COCO scorers, on VOC2007's test labels and devkit results.

pip install hotcoco faster-coco-eval pycocotools
python benchmarks/score_speed.py path/to/VOCdevkit path/to/results
"""

import contextlib
import io
import json
import sys
import tempfile
from pathlib import Path

import faster_coco_eval
import hotcoco
import numpy as np
from pycocotools import coco, cocoeval
from timing import command, side_by_side

from smallobj import read_dataset
from smallobj.evaluation.intervals import resample
from smallobj.evaluation.matching import Truth
from smallobj.evaluation.predictions import Foreign, Reading
from smallobj.evaluation.scores import Scorer, Scoring
from smallobj.sizes import COCO


def as_coco(rows, images, **more) -> list[dict]:
    columns = zip(rows.boxes.tolist(), rows.labels.tolist(), images.tolist(), strict=True)
    return [
        {"id": n + 1, "image_id": image + 1, "category_id": label + 1, "iscrowd": 0}
        | {"bbox": [x0, y0, x1 - x0, y1 - y0], "area": (x1 - x0) * (y1 - y0)}
        | {key: values[n].item() for key, values in more.items()}
        for n, ((x0, y0, x1, y1), label, image) in enumerate(columns)
    ]


def main(labels: Path, results: Path, scratch: Path) -> None:
    dataset = read_dataset(labels)
    samples = [dataset.samples[id_] for id_ in dataset.splits["test"]]
    found = Reading(Foreign(results), dataset, samples).detections(samples, dataset.classes)
    truth = Truth.of(samples, dataset.classes)
    document = {
        "info": {},
        "images": [
            {"id": n, "width": s.width, "height": s.height, "file_name": s.id}
            for n, s in enumerate(samples, 1)
        ],
        "categories": [{"id": n, "name": name} for n, name in enumerate(dataset.classes, 1)],
        "annotations": as_coco(truth.objects, truth.images),
    }
    (scratch / "labels.json").write_text(json.dumps(document))
    (scratch / "found.json").write_text(
        json.dumps(as_coco(found, found.images, score=found.scores))
    )
    answers = {}

    def peer(name, reader, evaluator, overlaps=None):
        with contextlib.redirect_stdout(io.StringIO()):
            objects = reader(str(scratch / "labels.json"))
            detections = objects.loadRes(str(scratch / "found.json"))

        def job() -> None:
            with contextlib.redirect_stdout(io.StringIO()):
                evaluation = evaluator(objects, detections, "bbox")
                if overlaps:
                    evaluation.params.iouThrs = overlaps
                evaluation.evaluate()
                evaluation.accumulate()
                if not overlaps:
                    evaluation.summarize()
                    answers[name] = [evaluation.stats[n] for n in (3, 4, 5, 0)]

        return job

    def coco_metric(name="smallobj", found=found) -> None:
        scoring = Scoring("coco", count_difficult=True, sizes=COCO)
        answers[name] = Scorer(found, truth, scoring).scores.map.values()

    scorer = Scorer(found, truth, Scoring())
    side_by_side(
        {
            "smallobj, default metric": lambda: Scorer(found, truth, Scoring()).scores,
            "smallobj, --metric coco": coco_metric,
            "hotcoco": peer("hotcoco", hotcoco.COCO, hotcoco.COCOeval),
            "hotcoco, IoU 0.5 alone": peer("", hotcoco.COCO, hotcoco.COCOeval, [0.5]),
            "faster-coco-eval": peer(
                "faster-coco-eval", faster_coco_eval.COCO, faster_coco_eval.COCOeval_faster
            ),
            "pycocotools": peer("pycocotools", coco.COCO, cocoeval.COCOeval),
            "1,000 bootstrap samples": lambda: resample(scorer),
            "smallobj evaluate --predictions": lambda: command(
                scratch, "evaluate", labels, "--predictions", results
            ),
        }
    )
    group = found.images * len(dataset.classes) + found.labels
    order = np.lexsort((-found.scores, group))
    places = np.arange(len(order)) - np.searchsorted(group[order], group[order])
    coco_metric("smallobj, with their cap", found[order[places < 100]])
    for name, aps in answers.items():
        print(f"{name:26}", *(f"{ap:.8f}" for ap in aps))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(*(Path(argument).resolve() for argument in sys.argv[1:]), Path(temporary))
