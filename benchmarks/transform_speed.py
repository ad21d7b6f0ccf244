"""The online transform against AlbumentationsX's CopyAndPaste: nine pastes on a photo, one core.

pip install --target PEERS albumentationsx
PYTHONPATH=PEERS python benchmarks/transform_speed.py VOCdevkit
"""

import os
import sys

import cv2
import numpy as np
import torch
from timing import side_by_side
from torchvision import tv_tensors

from smallobj import Options, PasteSmallObjects, read_dataset
from smallobj.boxes import as_rect, longer_side, region
from smallobj.data.images import convert, read_pixels

PHOTOS = 500


def peer(mode, masks, photos, crops):
    """It gets its donors cut out, and chosen in advance."""
    os.environ |= dict.fromkeys(("ALBUMENTATIONS_NO_TELEMETRY", "ALBUMENTATIONS_OFFLINE"), "1")
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
    import albumentations

    boxes = albumentations.BboxParams(coord_format="pascal_voc", label_fields=["labels"])
    steps = [albumentations.CopyAndPaste(blend_mode=mode, p=1)]
    transform = albumentations.Compose(steps, bbox_params=boxes, telemetry=False)
    donors = [
        {"image": crop, "bbox_labels": {"labels": 0}}
        | (
            {"mask": np.ones(crop.shape[:2], np.uint8)}
            if masks
            else {"bbox": [0, 0, *crop.shape[1::-1]]}
        )
        for crop in crops
    ]
    picks = np.random.default_rng(0).integers(len(donors), size=(len(photos), 9))
    calls = [
        {"image": image, "bboxes": found, "labels": labels}
        | {"copy_paste_metadata": [donors[n] for n in own]}
        for (image, found, labels), own in zip(photos, picks, strict=True)
    ]
    return lambda: sum(len(transform(**call)["bboxes"]) for call in calls)


def main(root):
    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    dataset = read_dataset(root)
    samples = [dataset.samples[id_] for id_ in dataset.splits["train"][:PHOTOS]]
    photos = [(convert(read_pixels(s)), s.objects.boxes, s.objects.labels) for s in samples]
    crops = [
        image[region(as_rect(box))].copy()
        for image, found, _ in photos
        for box in found[longer_side(found) <= 32]
    ]
    labels = {name: number for number, name in enumerate(dataset.classes)}
    ours = PasteSmallObjects(root, labels, options=Options(train_split="train"))
    as_tensors = [
        (
            tv_tensors.Image(torch.from_numpy(image).permute(2, 0, 1)),
            {
                "boxes": tv_tensors.BoundingBoxes(
                    found, format="XYXY", canvas_size=image.shape[:2]
                ),
                "labels": torch.from_numpy(labels),
            },
        )
        for image, found, labels in photos
    ]
    jobs = {
        "smallobj, arrays": lambda: sum(len(ours.paste(*photo).boxes) for photo in photos),
        "smallobj, torchvision": lambda: sum(len(ours(*own)[1]["boxes"]) for own in as_tensors),
        "CopyAndPaste, hard edges, boxes": peer("hard", False, photos, crops),
        "CopyAndPaste, hard edges, masks": peer("hard", True, photos, crops),
        "CopyAndPaste, soft edges": peer("gaussian", True, photos, crops),
    }
    before = sum(len(found) for _, found, _ in photos)
    for name, job in jobs.items():
        print(f"{name}: {(job() - before) / len(photos):.1f} more objects per photo")
    print(f"For {len(photos)} photos:")
    side_by_side(jobs)


if __name__ == "__main__":
    main(*sys.argv[1:])
