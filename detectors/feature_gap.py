"""How far small objects' features lie from big ones', before and after a GAN's generator."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import groupby

import numpy as np
import torch
from torch import Tensor

from smallobj.boxes import Bools, Floats, longer_side
from smallobj.data.images import Pixels
from smallobj.detectors.perceptual_gan import PerceptualGan
from smallobj.detectors.recipes import FeatureGap
from smallobj.seeds import stream
from smallobj.structures import Sample, all_objects
from smallobj.training.batches import Photos
from smallobj.training.compute import Compute
from smallobj.training.contract import as_input
from smallobj.training.distance import kid
from smallobj.training.scenes import Scene, plain_scene
from smallobj.training.views import View

_MOST = 300
"""Objects of each size."""
_LEAST_PER_CLASS = 5

Shown = tuple[Scene, Floats]
"""A picture, and where one object lies in it."""


def _by_class(
    samples: Sequence[Sample], which: Bools, view: View, longer_than: float
) -> dict[int, list[Shown]]:
    """Some of these objects, each once, that are longer than this in their picture."""
    (objects, images), rng, found = all_objects(samples), stream(0, "gap"), defaultdict(list)
    for row in rng.permutation(np.flatnonzero(which & ~objects.crowd)).tolist():
        scene = plain_scene(view, samples[images[row]], rng, objects.boxes[row])
        if longer_side(box := scene.pieces[0].carry(objects.boxes[row])) > longer_than:
            found[int(objects.labels[row])].append((scene, box))
            if sum(map(len, found.values())) == _MOST:
                break
    return {label: own for label, own in found.items() if len(own) >= _LEAST_PER_CLASS}


@torch.inference_mode()
def feature_gap(
    model: PerceptualGan, view: View, samples: Sequence[Sample], small: Bools, compute: Compute
) -> FeatureGap | None:
    """On labelled boxes. `None` if no class has enough of both sizes.

    Each class is set against itself, so that a different mix of classes makes no gap.
    """
    model.eval()

    def features(shown: Shown, photo: Callable[[Sample, int], Pixels]) -> Tensor:
        """One row before the generator, and one after it."""
        picture = torch.from_numpy(shown[0].render(photo))
        images = as_input(picture[None], compute.device)
        box = images.new_tensor(shown[1]).view(1, 1, 4)
        which = box.new_ones((1, 1), dtype=torch.bool)
        with compute.autocast():
            before = model.deep(model.plain.cells(images), box, which)
            after = model.generator(model.first(images, box, which), before)
        return torch.cat([before, after]).float().cpu()

    smalls, bigs = _by_class(samples, small, view, 0), _by_class(samples, ~small, view, model.big)
    if not (labels := sorted(smalls.keys() & bigs.keys())):
        return None
    every = [shown for side in (smalls, bigs) for label in labels for shown in side[label]]
    every.sort(key=lambda shown: shown[0].pieces[0].sample.id)
    seen: dict[int, Tensor] = {}
    for _, together in groupby(every, lambda shown: shown[0].pieces[0].sample):
        photo = Photos().reader()
        seen |= {id(shown): features(shown, photo) for shown in together}
    gaps, counts = [], [len(smalls[label]) for label in labels]
    for label in labels:
        own, real = (
            torch.stack([seen[id(shown)] for shown in side[label]], dim=1)
            for side in (smalls, bigs)
        )
        gaps.append([kid(rows, real[0]) for rows in own])
    before, after = np.average(gaps, axis=0, weights=counts).tolist()
    return FeatureGap(before, after, sum(counts), sum(len(bigs[label]) for label in labels))
