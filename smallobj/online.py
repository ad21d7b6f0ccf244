"""Paste small objects while a detector trains, with no copy on disk."""

import sys
from collections import Counter
from collections.abc import Mapping, Sized
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from smallobj.augment.outside import read_outside
from smallobj.augment.placing import placed
from smallobj.augment.plan import FreeSpace, Piece, Placement
from smallobj.augment.render import paint
from smallobj.augment.scatter import Menu
from smallobj.augment.settings import NO_RULES, PASTE, PER_IMAGE, PasteRules, Pasting
from smallobj.augment.sprites import Sprite, cut_sprites
from smallobj.boxes import Floats, Ints, area, region
from smallobj.data.images import Pixels, convert
from smallobj.data.split_names import role_of
from smallobj.errors import SmallObjError
from smallobj.seeds import stream
from smallobj.workflows.options import DEFAULTS, Options
from smallobj.workflows.source import Source, settle, take_dataset

STOCK = 4096


class Pasted(NamedTuple):
    """A new image, and all its objects with the pasted ones last."""

    image: Pixels
    boxes: Floats
    labels: Ints


def _source(dataset: str | Path, options: Options) -> Source:
    """It prefers `train` to `trainval`, since the user's trainer may well be scored on `val`."""
    taken = take_dataset(dataset, options)
    named = (name for name, ids in taken.dataset.splits.items() if ids and role_of(name) == "train")
    options = replace(taken.options, train_split=options.train_split or next(named, None))
    return settle(replace(taken, options=options), records=False)


def _check(image: Pixels, boxes: Floats, labels: Sized) -> None:
    if not (isinstance(image, np.ndarray) and image.dtype in (np.uint8, np.uint16)):
        raise SmallObjError("The transform needs an image of 8 or 16 bits: put it before ToDtype.")
    if image.ndim not in (2, 3) or image.shape[2:] not in ((), (1,), (3,), (4,)):
        raise SmallObjError(f"The transform needs (height, width, channels), not {image.shape}.")
    if len(boxes) != len(labels) or (len(boxes) and (boxes.shape[1:] != (4,) or boxes.max() <= 1)):
        raise SmallObjError("The transform needs boxes as (n, 4) pixels, and a label for each.")


class PasteSmallObjects:
    """The strategy `paste` as a transform. Its objects come from a dataset's training split.

    `labels` has the number that your trainer gives each class to paste. `stock` objects are cut
    out once, and all later work is in memory.
    """

    def __init__(
        self,
        dataset: str | Path,
        labels: Mapping[str, int],
        rules: PasteRules = NO_RULES,
        options: Options = DEFAULTS,
        *,
        flip: bool = False,
        stock: int = STOCK,
    ) -> None:
        if not (isinstance(labels, Mapping) and labels):
            raise SmallObjError('labels has the number of each class to paste, as in {"bird": 3}.')
        if rules.backgrounds or stock < 1:
            raise SmallObjError("The transform needs a stock, and takes no backgrounds.")
        source = _source(dataset, replace(options, classes=[*labels]))
        data, samples = source.dataset, source.with_photos(source.splits.train).samples
        self.split, self.notes = source.splits.train.name, source.notes
        pasting = Pasting(PASTE, classes=(*labels,), seed=options.seed, rules=rules)
        outside = read_outside(data, rules, pasting.classes, self.notes)
        menu, rng = Menu(data, samples, pasting, source.sizes, outside, stock), stream(options.seed)
        drawn = [*filter(None, (menu.draw(samples[n % len(samples)], rng) for n in range(stock)))]
        if not drawn:
            raise SmallObjError("Nothing to paste: no object of these classes can be made small.")
        sprites = cut_sprites(((own.piece, own.size) for own in drawn), options.workers)
        # Each piece forgets its photo's labels, which a pickle would otherwise carry along.
        nowhere = replace(samples[0], details=())
        self._stock, self._sprites = [], {}
        for own in drawn:
            (pixels, alpha), piece = (
                sprites[own.piece, own.size],
                Piece(nowhere, 0, (0, 0, *own.size)),
            )
            rgb = np.ascontiguousarray(convert(pixels, 3, pixels.dtype)[..., ::-1])
            self._sprites[piece, own.size] = Sprite(rgb, alpha)
            self._stock.append(replace(own, piece=piece, label=labels[data.classes[own.label]]))
        self.notes += menu.notes
        self._rules, self._flip, self._seed, self._epoch = rules, flip, options.seed, 0
        self._rng, self._rng_of = rng, tuple[int, ...]()

    def set_epoch(self, epoch: int) -> None:
        """Start the random choices anew for this epoch, as when a training is resumed."""
        self._epoch, self._rng_of = epoch, ()

    def _stream(self) -> np.random.Generator:
        """A DataLoader gives each worker a seed of its own, and new ones in each epoch."""
        loaders = sys.modules.get("torch.utils.data")
        worker = loaders.get_worker_info() if loaders else None
        if self._rng_of != (purpose := (self._epoch, worker.seed if worker else -1)):
            self._rng, self._rng_of = stream(self._seed, "online", *purpose), purpose
        return self._rng

    def _paste(self, image: Pixels, boxes: Floats) -> tuple[Pixels, list[Placement]]:
        image, rng, rules = np.atleast_3d(image), self._stream(), self._rules
        space = FreeSpace(image.shape[1], image.shape[0], boxes, rules.regions)
        picks = rng.integers(len(self._stock), size=rules.per_image or PER_IMAGE).tolist()
        chosen = [*placed(map(self._stock.__getitem__, picks), space, self._flip, rng, Counter())]
        return paint(image.copy(), chosen, self._sprites), chosen

    def paste(self, image: Pixels, boxes: ArrayLike, labels: ArrayLike) -> Pasted:
        """For an RGB or grey array and its `(n, 4)` boxes, in pixels as `x0, y0, x1, y1`."""
        own, numbers = np.asarray(boxes, np.float64), np.asarray(labels, np.int64).ravel()
        _check(image, own, numbers)
        new, chosen = self._paste(image, own := own.reshape(-1, 4))
        added = [placement.objects for placement in chosen]
        return Pasted(
            new.reshape(image.shape),
            np.concatenate([own, *(objects.boxes for objects in added)]),
            np.concatenate([numbers, *(objects.labels for objects in added)]),
        )

    def _masks(self, chosen: list[Placement], size: tuple[int, ...]) -> Pixels:
        masks = np.zeros((len(chosen), *size), np.uint8)
        for mask, own in zip(masks, chosen, strict=True):
            view = mask[region(own.target)][:, :: -1 if own.flip else 1]
            alpha = self._sprites[own.piece, view.shape[::-1]].alpha
            view[:] = 1 if alpha is None else alpha[..., 0] >= 0.5
        return masks

    def __call__(self, image: Any, target: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
        """As a torchvision v2 transform: a PIL image or a tensor, and `boxes` with `labels`.

        `masks`, `area`, `iscrowd` and `difficult` grow too. Other keys pass through.
        """
        import torch
        from torchvision import tv_tensors
        from torchvision.ops import box_convert

        if "keypoints" in target:
            raise SmallObjError("The transform adds no keypoints. `smallobj oversample` does.")
        is_pil = isinstance(image, Image.Image)
        known = is_pil or (isinstance(image, torch.Tensor) and image.ndim == 3)
        if not (known and isinstance(target, Mapping)) or "annotation" in target:
            raise SmallObjError(
                "The transform needs a PIL image or a tensor, and a dict with boxes and labels, as "
                "wrap_dataset_for_transforms_v2 gives. For arrays, call its `paste`."
            )
        pixels = np.asarray(image) if is_pil else image.permute(1, 2, 0).numpy()
        if is_pil and image.mode not in ("RGB", "RGBA", "L", "I;16"):
            pixels = np.asarray(image.convert("RGB"))
        old = torch.as_tensor(target.get("boxes", ())).as_subclass(torch.Tensor)
        _check(pixels, old.double().numpy(), target.get("labels", ()))
        old = old.reshape(-1, 4)
        form = getattr(getattr(target.get("boxes"), "format", None), "value", "xyxy").lower()
        pixels, chosen = self._paste(pixels, box_convert(old.double(), form, "xyxy").numpy())
        corners = np.array([own.target for own in chosen], np.float64).reshape(-1, 4)
        added = {
            "boxes": box_convert(torch.from_numpy(corners), "xyxy", form),
            "labels": np.array([own.objects.labels[0] for own in chosen], np.int64),
            "area": area(corners),
            **dict.fromkeys(("iscrowd", "difficult"), np.zeros(len(chosen))),
            **({"masks": self._masks(chosen, pixels.shape[:2])} if "masks" in target else {}),
        }

        def like(new: Any, model: Any) -> Any:
            return (
                tv_tensors.wrap(new, like=model) if isinstance(model, tv_tensors.TVTensor) else new
            )

        # torchvision's datasets give an image without objects neither boxes nor labels.
        empty = tv_tensors.BoundingBoxes(old, format="XYXY", canvas_size=pixels.shape[:2])
        result = {"boxes": empty, "labels": torch.zeros(0, dtype=torch.int64), **target}
        for key in added.keys() & result.keys():
            first = old if key == "boxes" else torch.as_tensor(result[key])
            dtype = torch.int64 if key == "labels" and not len(first) else first.dtype
            both = torch.cat([first.to(dtype), torch.as_tensor(added[key]).to(dtype)])
            result[key] = like(both, result[key])
        if is_pil:
            return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels), result
        return like(torch.from_numpy(pixels).permute(2, 0, 1), image), result
