"""Images per second beside torchvision, on the same network, input and batch, loading included.

python benchmarks/detector_speed.py DATASET [DEVICE]
"""

import statistics
import sys
import time
from itertools import cycle, islice

import torch
import torchvision_peers as peers
from torch import nn
from torchvision.ops.feature_pyramid_network import FeaturePyramidNetwork, LastLevelMaxPool

from smallobj import read_dataset
from smallobj.detectors.anchors import shapes_of
from smallobj.detectors.backbones import TimmBackbone
from smallobj.detectors.faster_rcnn import FasterRcnn, RegionHead, hidden_layers
from smallobj.detectors.networks import build_detector
from smallobj.detectors.proposals import ProposalNetwork, ProposalRules
from smallobj.detectors.recipes import recipe_for
from smallobj.detectors.regions import BINS, Align
from smallobj.progress import SILENT
from smallobj.training.batches import Batches
from smallobj.training.compute import choose_compute, tuned_for
from smallobj.training.inference import Finder
from smallobj.training.learner import Learner
from smallobj.training.loader import load_batches
from smallobj.training.schedule import Schedule
from smallobj.training.views import Square

ROUNDS = 5
RCNN_SIDE = 416
ON_A_CARD = (100, 1280)
"""Steps and photos in a round. It outlasts the batches that loaders make while the others run."""


class FullPyramid(nn.Module):
    def __init__(self):
        super().__init__()
        self.backbone = TimmBackbone("resnet18.a1_in1k", pretrained=False)
        channels = list(self.backbone.channels.values())
        self.pyramid = FeaturePyramidNetwork(channels, 256, LastLevelMaxPool())

    def forward(self, images):
        return list(self.pyramid(self.backbone(images)).values())


def torchvisions_rcnn(classes):
    """smallobj's Faster R-CNN with the layers and the counts of torchvision's."""
    shapes = {stride: shapes_of([8 * stride], (0.5, 1, 2)) for stride in (4, 8, 16, 32, 64)}
    rules = ProposalRules(inside_only=False, training=(2000, 2000), detecting=(1000, 1000))
    pool, hidden = Align(levels=4, span=14, samples=2), hidden_layers(256 * BINS**2, 1024, 1024)
    head = RegionHead(pool, hidden, classes, sampled=512)
    return FasterRcnn(FullPyramid(), ProposalNetwork(256, shapes, rules), head)


class Ours:
    def __init__(self, model, side, augment, compute, batch):
        self.model, self.view, self.augment = model, Square(side), augment
        self.compute, self.batch = compute, batch

    def steps(self, samples):
        steps = len(samples) // self.batch
        schedule = Schedule(steps, 1e-5, 1e-5, 5e-4, drops=(steps,))
        learner = Learner(self.model, schedule, self.compute)
        batches = Batches(samples, self.view, self.batch, self.augment, flip=True, seed=0)
        for step, batch in enumerate(load_batches(batches, range(steps), self.compute, None)):
            yield learner.learn(batch, step)

    def detect(self, samples):
        pixels = self.batch * self.view.side**2
        Finder(self.model, self.view, self.compute, batch_pixels=pixels).detect(
            samples, None, SILENT
        )

    def background_biases(self):
        if isinstance(self.model, FasterRcnn):
            return [self.model.head.logits.bias[:1]]
        return [conv.bias[:: self.model.values] for conv in self.model.heads]


def race(title, jobs, images, compute):
    """Print each job's median rate over rounds in which they take turns, after one to warm up."""
    times = {name: [] for name in jobs}
    for _ in range(ROUNDS + 1):
        for name, job in jobs.items():
            start = time.perf_counter()
            job()
            if compute.device.type == "cuda":
                torch.cuda.synchronize(compute.device)
            times[name].append(time.perf_counter() - start)
    *others, ours = (images / statistics.median(taken[1:]) for taken in times.values())
    rates = "".join(f"{rate:12.2f}" for rate in (*others, ours))
    print(f"{title:34}{rates}   {', '.join(f'{ours / rate:.2f}x' for rate in others)}", flush=True)


def compare(title, peer, ours, samples):
    compute, batch, on_card = ours.compute, ours.batch, ours.compute.device.type == "cuda"
    racers = [*(peers.Peer(peer(), compute, batch, tuned) for tuned in (False, True)), ours]
    steps, photos = ON_A_CARD if on_card else (1, 2 * batch)
    racers = racers[on_card:]
    lessons = list(islice(cycle(samples), (ROUNDS + 1) * steps * batch))
    runs = [racer.steps(lessons) for racer in racers]
    jobs = {n: lambda run=run: [*islice(run, steps)] for n, run in enumerate(runs)}
    race(f"{title}, training, batch {batch}", jobs, steps * batch, compute)
    for run in runs:
        run.close()
    # An untrained head calls everything an object, which would cost torchvision the most.
    for bias in (bias for racer in racers for bias in racer.background_biases()):
        bias.data.fill_(100)
    shown = list(islice(cycle(samples), photos))
    jobs = {n: lambda racer=racer: racer.detect(shown) for n, racer in enumerate(racers)}
    race(f"{title}, detecting", jobs, photos, compute)


def main(root, device=None):
    dataset, compute = read_dataset(root), choose_compute(device)
    samples = [s for s in dataset.samples.values() if s.image_file and len(s.objects)]
    classes, on_card = len(dataset.classes), compute.device.type == "cuda"
    card = f", {torch.cuda.get_device_name(compute.device)}" if on_card else ""
    print(f"Images per second on {compute}{card}, with torch {torch.__version__}")
    print(" " * 34 + "".join(f"{n:>12}" for n in ("as shipped", "tuned", "smallobj")[on_card:]))
    with compute.session(0), tuned_for(steady_shapes=True):
        ssd = build_detector(recipe_for({"detector": "ssd", "recipe": "paper"}), classes, False)
        ours = Ours(ssd, 300, "ssd", compute, 32 if on_card else 8)
        compare("SSD300", lambda: peers.ssd300(classes), ours, samples)
        ours = Ours(torchvisions_rcnn(classes), RCNN_SIDE, "flip", compute, 16 if on_card else 4)
        compare("Faster R-CNN", lambda: peers.faster_rcnn(classes, RCNN_SIDE), ours, samples)


if __name__ == "__main__":
    main(*sys.argv[1:])
