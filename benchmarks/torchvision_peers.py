"""torchvision's SSD300 and Faster R-CNN, fed and trained as its own reference scripts do."""

import torch
from torch.utils.data import DataLoader
from torchvision import tv_tensors
from torchvision.io import decode_image
from torchvision.models import detection
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone
from torchvision.transforms import v2

from smallobj.training.contract import MIN_SCORE


def ssd300(classes):
    model = detection.ssd300_vgg16(
        weights_backbone=None, num_classes=classes + 1, score_thresh=MIN_SCORE
    )
    crops = [v2.RandomPhotometricDistort(), v2.RandomZoomOut(fill=114), v2.RandomIoUCrop()]
    return model, crops


def faster_rcnn(classes, side):
    backbone = resnet_fpn_backbone(backbone_name="resnet18", weights=None, trainable_layers=3)
    model = detection.FasterRCNN(
        backbone, classes + 1, min_size=side, max_size=side, box_score_thresh=MIN_SCORE
    )
    return model, [v2.Resize((side, side))]


class _Photos(torch.utils.data.Dataset):
    def __init__(self, samples, transforms):
        self.samples = samples
        self.transform = v2.Compose([*transforms, v2.ToDtype(torch.float32, scale=True)])

    def __len__(self):
        return len(self.samples)

    def __getitem__(self, index):
        sample = self.samples[index]
        image = decode_image(str(sample.photo), mode="RGB")
        boxes = torch.tensor(sample.objects.boxes).float()
        boxes = tv_tensors.BoundingBoxes(boxes, format="XYXY", canvas_size=image.shape[1:])
        target = {"boxes": boxes, "labels": torch.tensor(sample.objects.labels) + 1}
        image, target = self.transform(tv_tensors.Image(image), target)
        return image.data, {key: value.data for key, value in target.items()}


def _columns(rows):
    return list(zip(*rows, strict=True))


class Peer:
    """`tuned` is with smallobj's precision and channels-last layout. Otherwise it is as shipped."""

    def __init__(self, made, compute, batch, tuned):
        (self.model, self.transforms), self.compute, self.batch = made, compute, batch
        compute.place(self.model) if tuned else self.model.to(compute.device)
        half = tuned and compute.dtype != torch.float32
        self.autocast = lambda: torch.autocast(compute.device.type, compute.dtype, enabled=half)

    def _batches(self, samples, transforms):
        on_card = self.compute.device.type == "cuda"
        workers = self.compute.loaders(None) if on_card else 0
        for images, targets in DataLoader(
            _Photos(samples, transforms),
            self.batch,
            num_workers=workers,
            collate_fn=_columns,
            pin_memory=on_card,
        ):
            yield (
                [image.to(self.compute.device, non_blocking=True) for image in images],
                [{k: v.to(self.compute.device) for k, v in target.items()} for target in targets],
            )

    def steps(self, samples):
        """Train, and yield after each step."""
        optimiser = torch.optim.SGD(self.model.parameters(), 1e-5, momentum=0.9, weight_decay=5e-4)
        transforms = [*self.transforms, v2.RandomHorizontalFlip(), v2.SanitizeBoundingBoxes()]
        for images, targets in self._batches(samples, transforms):
            with self.autocast():
                loss = sum(self.model.train()(images, targets).values())
            loss.backward()
            optimiser.step()
            optimiser.zero_grad()
            yield

    @torch.inference_mode()
    def detect(self, samples):
        resizes = [step for step in self.transforms if isinstance(step, v2.Resize)]
        for images, _ in self._batches(samples, resizes):
            with self.autocast():
                [found["boxes"].cpu() for found in self.model.eval()(images)]

    def background_biases(self):
        if isinstance(self.model, detection.FasterRCNN):
            return [self.model.roi_heads.box_predictor.cls_score.bias[:1]]
        head = self.model.head.classification_head
        return [conv.bias[:: head.num_columns] for conv in head.module_list]
