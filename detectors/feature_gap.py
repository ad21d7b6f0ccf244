"""How far small objects' features lie from big ones', before and after a GAN's generator."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from smallobj.detectors.perceptual_gan import PerceptualGan, longer_sides
from smallobj.detectors.recipes import FeatureGap
from smallobj.training.batches import Batches
from smallobj.training.compute import Compute
from smallobj.training.contract import as_input, as_targets
from smallobj.training.distance import kid

_PICTURES = 400
_MOST_PER_CLASS = 500
_LEAST_PER_CLASS = 5


@torch.inference_mode()
def feature_gap(model: PerceptualGan, batches: Batches, compute: Compute) -> FeatureGap | None:
    """On the labelled boxes of training pictures. `None` if no class has enough of both sizes.

    Each class is set against itself, so that a different mix of classes makes no gap.
    """
    model.eval()
    plain, rows = replace(batches, augment="flip"), defaultdict[tuple[int, str], list[Tensor]](list)
    for step in range(-(-min(len(plain.samples), _PICTURES) // plain.batch)):
        pictures, lessons = plain(step)
        images, targets = as_input(torch.from_numpy(pictures), compute.device), as_targets(lessons)
        boxes, labels, ignore = (
            pad_sequence([target[key] for target in targets], True).to(compute.device)
            for key in ("boxes", "labels", "ignore")
        )
        sides = longer_sides(boxes) * ~ignore
        if not sides.any():
            continue
        small, big = (sides > 0) & (sides <= model.small), sides > model.big
        with compute.autocast():
            cells = model.plain.cells(images)
            before = model.deep(cells, boxes, small)
            after = model.generator(model.first(images, boxes, small), before)
            parts = [(small, before), (small, after), (big, model.deep(cells, boxes, big))]
        for kind, (which, features) in zip(("before", "after", "big"), parts, strict=True):
            for label, row in zip(labels[which].tolist(), features.cpu(), strict=True):
                if len(rows[label, kind]) < _MOST_PER_CLASS:
                    rows[label, kind].append(row)
    counts = {label: (len(rows[label, "before"]), len(rows[label, "big"])) for label, _ in [*rows]}
    if not (counts := {n: own for n, own in counts.items() if min(own) >= _LEAST_PER_CLASS}):
        return None
    smalls, bigs = zip(*counts.values(), strict=True)

    def gap(kind: str) -> float:
        each = [kid(torch.stack(rows[n, kind]), torch.stack(rows[n, "big"])) for n in counts]
        return float(np.average(each, weights=smalls))

    return FeatureGap(gap("before"), gap("after"), sum(smalls), sum(bigs))
