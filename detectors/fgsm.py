"""One signed-gradient step of a detector's loss, inside chosen boxes (Goodfellow et al. 2015)."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from smallobj import boxes
from smallobj.augment.perturbed import stepped
from smallobj.boxes import Floats, Rect
from smallobj.data.images import Pixels, convert, resize
from smallobj.detectors.perceptual_gan import PerceptualGan
from smallobj.seeds import stable_hash
from smallobj.structures import Sample
from smallobj.training.batches import MIN_VISIBLE, Lesson
from smallobj.training.compute import Compute
from smallobj.training.contract import Detector, as_input, as_targets
from smallobj.training.scenes import Piece, Scene, whole
from smallobj.training.views import Pyramid, View, factors, halved

_WINDOW = 704
_GRID = 64
"""A window starts on the grid of the coarsest map, where the whole photo's features would lie."""


class Outcome(NamedTuple):
    """A photo's new pixels, each box's step in its own tones, and the loss before and after."""

    pixels: Pixels
    steps: list[int]
    losses: tuple[float, float]


def _scene(view: View, sample: Sample, box: Floats) -> Scene:
    """The picture in which the detector seeks this box."""
    size = sample.width, sample.height
    if not isinstance(view, Pyramid):
        shown = view.input_size(size)
        return Scene(shown, (Piece(sample, 0, whole(size), whole(shown)),))
    small = halved(size, octave := int(view.octave_of(box)))
    middle = (box * factors(size, small)).reshape(2, 2).mean(axis=0)
    last = np.maximum(np.subtract(small, _WINDOW - _GRID + 1), 0)
    x, y = ((middle - _WINDOW / 2).clip(0, last) // _GRID * _GRID).astype(int).tolist()
    window = x, y, min(x + _WINDOW, small[0]), min(y + _WINDOW, small[1])
    shown = boxes.extent(window)
    padded = -(-shown[0] // _GRID) * _GRID, -(-shown[1] // _GRID) * _GRID
    return Scene(padded, (Piece(sample, octave, window, whole(shown)),))


def _under(gradient: Pixels, piece: Piece, rect: Rect) -> Pixels:
    """A picture's gradient at each of the photo's pixels in a rectangle."""
    x0, y0, x1, y1 = piece.carry(np.array(rect, np.float64)).tolist()
    width, height = boxes.extent(rect)
    across, down = (x1 - x0) / width, (y1 - y0) / height
    if (zoom := max(across, down)) > 1.1:
        # An enlarged pixel is spread over about this much of the picture.
        gradient = cv2.GaussianBlur(gradient, (0, 0), zoom / 6**0.5)
    to_picture = np.array([[across, 0, x0 + (across - 1) / 2], [0, down, y0 + (down - 1) / 2]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(gradient, to_picture, (width, height), None, flags, cv2.BORDER_REPLICATE)


@dataclass(frozen=True)
class Attacker:
    """A detector to perturb photos against. Use it inside `Compute.session`."""

    model: Detector
    view: View
    compute: Compute
    seed: int

    @classmethod
    def of(cls, model: Detector, view: View, compute: Compute, seed: int) -> "Attacker":
        if compute.dtype == torch.float16:
            # The gradient of a pixel is too faint for it.
            compute = replace(compute, dtype=torch.float32)
        plain = model.plain if isinstance(model, PerceptualGan) else model
        return cls(plain.eval().requires_grad_(False), view, compute, seed)

    def _losses(
        self, photo: Pixels, scenes: list[Scene], graded: bool
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Each scene's picture and its loss, always with the same random choices."""
        shown = convert(photo)
        at = cache(lambda s, octave: resize(shown, *halved((s.width, s.height), octave)))
        for scene in scenes:
            seen, picture = scene.objects(), torch.from_numpy(scene.render(at))
            targets = as_targets([Lesson(seen.boxes, seen.labels, seen.visible < MIN_VISIBLE)])
            images = as_input(picture[None], self.compute.device).requires_grad_(graded)
            self.compute.seed(stable_hash(self.seed, "fgsm", scene.pieces[0].sample.id))
            with self.compute.autocast():
                losses = self.model.losses(images, targets)
            yield images, torch.stack(list(losses.values())).sum()

    def _grouped(self, sample: Sample, rects: list[Rect]) -> dict[Scene, list[int]]:
        """Few scenes that together show every rectangle whole, and at its own octave."""
        groups = defaultdict[Scene, list[int]](list)
        for number, box in enumerate(np.array(rects, np.float64)):
            own = _scene(self.view, sample, box)
            for scene in groups:
                piece = scene.pieces[0]
                shown = piece.carry(box)
                inside = boxes.intersection(shown, np.array(piece.target)) / boxes.area(shown)
                if piece.octave == own.pieces[0].octave and inside > 0.999:
                    own = scene
                    break
            groups[own].append(number)
        return groups

    def perturb(self, sample: Sample, photo: Pixels, rects: list[Rect], epsilon: int) -> Outcome:
        """`sample` has the labels that the detector knows. Only the rectangles change."""
        groups, pixels = self._grouped(sample, rects), photo.copy()
        steps, before = [0] * len(rects), 0.0
        for (scene, numbers), (images, loss) in zip(
            groups.items(), self._losses(photo, [*groups], graded=True), strict=True
        ):
            [gradient] = torch.autograd.grad(loss, images)
            slopes = gradient[0].nan_to_num().flip(0).permute(1, 2, 0).contiguous().cpu().numpy()
            before += loss.item()
            for number in numbers:
                rect = rects[number]
                own = _under(slopes, scene.pieces[0], rect)
                pixels[boxes.region(rect)], steps[number] = stepped(photo, rect, own, epsilon)
        after = sum(loss.item() for _, loss in self._losses(pixels, [*groups], graded=False))
        return Outcome(pixels, steps, (before / len(groups), after / len(groups)))
