"""Linear readers of features, fitted to the dataset: an object's extent, aspect and class."""

import numpy as np
import torch
from torch import Tensor

from smallobj import boxes
from smallobj.data.crops import square
from smallobj.dcgan.features import Features
from smallobj.dcgan.material import Squares, Stretched
from smallobj.dcgan.quality import among

_SHRINKAGE = 1.0
_STRANGERS_PASSED = 0.05
"""The share of other objects and background that the check on a patch's class lets through."""


class Ridge:
    """Least squares, held back by as much as a mean row's squared length."""

    def __init__(self, rows: Tensor, wanted: Tensor) -> None:
        self._middle, self._mean = rows.mean(dim=0), wanted.float().mean(dim=0)
        rows = rows - self._middle
        pairs = rows @ rows.T
        pairs.diagonal().add_(_SHRINKAGE * pairs.diagonal().mean() + 1e-6)
        self._weights = rows.T @ torch.linalg.solve(pairs, wanted.float() - self._mean)

    def __call__(self, rows: Tensor) -> Tensor:
        answers: Tensor = (rows - self._middle) @ self._weights + self._mean
        return answers


class Framer:
    """Finds an object's box in a loose picture. `overlap` is its IoU on unseen windows."""

    def __init__(self, framed: Squares, features: Features) -> None:
        rows, wanted = features(framed.pixels).where, torch.from_numpy(framed.boxes)
        self._features, self._ridge, self.overlap = features, Ridge(rows, wanted), None
        if (unseen := framed.photos % 4 == 0).any() and not unseen.all():
            seen = torch.from_numpy(~unseen)
            found = Ridge(rows[seen], wanted[seen])(rows[~seen]).clamp(0, 1).numpy()
            self.overlap = float(boxes.iou(found, framed.boxes[unseen]).mean())

    def tightened(self, loose: Stretched, side: int) -> Stretched:
        """Each picture's object from edge to edge."""
        pictures = loose.pixels
        squares, aspects, length = [], [], pictures.shape[1]
        for part in np.array_split(pictures, -(-len(pictures) // 1000)):
            found = self._ridge(self._features(np.array([square(p, side) for p in part])).where)
            # No guess is trusted that would leave out the picture's middle.
            found = found.numpy().clip((0, 0, 0.6, 0.6), (0.4, 0.4, 1, 1)) * length
            for picture, rect in zip(part, map(boxes.as_rect, found), strict=True):
                squares.append(square(picture[boxes.region(rect)], side))
                aspects.append(np.log(np.divide(*boxes.extent(rect))))
        return Stretched(np.array(squares), loose.aspects + aspects)


def like_their_class(patches: Tensor, crops: Tensor, others: Tensor) -> Tensor:
    """Which patches lie among the real crops, and are told from other things as those are."""
    real, taught, tried = among(patches, crops), others[::2], others[1::2]
    if not len(tried):
        return real
    wanted = torch.cat([torch.ones(len(crops)), torch.zeros(len(taught))])
    ridge = Ridge(torch.cat([crops, taught]), wanted)
    strangers = ridge(tried)
    halfway = (ridge(crops).median() + strangers.median()) / 2
    return real & (ridge(patches) > strangers.quantile(1 - _STRANGERS_PASSED).maximum(halfway))
