"""Train a generator into a folder: sample grids, the best weights and the bank of patches."""

from collections.abc import Generator
from copy import deepcopy
from pathlib import Path

import torch
from torch import Tensor, nn

from smallobj.data.crops import save_patches
from smallobj.dcgan.bank import screened
from smallobj.dcgan.curriculum import Auxiliary, Curriculum
from smallobj.dcgan.features import Features
from smallobj.dcgan.material import Material
from smallobj.dcgan.recipes import Settings
from smallobj.dcgan.sampling import draw_patches
from smallobj.dcgan.training import Trainer
from smallobj.files import CROPS, SAMPLES, Record
from smallobj.report.run_parts import write_losses
from smallobj.report.sheets import sample_sheet
from smallobj.training.checkpoint import Checkpoint
from smallobj.training.compute import tuned_for
from smallobj.training.contract import Losses
from smallobj.training.distance import kid
from smallobj.training.loop import Workplace, take_steps
from smallobj.training.team import ALONE
from smallobj.training.weights import save_weights

BANK = 2048
TRIAL = 512
"""The patches by which a stage is measured."""
GRID = 64
STAGES = 8


class _Stages(nn.Module):
    """Each stage's samples and KID, and the best generator so far. A checkpoint holds them all."""

    grids: Tensor
    kids: Tensor

    def __init__(self, trainer: Trainer, settings: Settings) -> None:
        super().__init__()
        self.steps = sorted({-(-settings.steps * n // STAGES) for n in range(1, STAGES + 1)})
        self.networks, self.best = trainer.networks, deepcopy(trainer.generator)
        shape = len(self.steps), GRID, settings.side, settings.side, 3
        self.register_buffer("grids", torch.zeros(shape, dtype=torch.uint8))
        self.register_buffer("kids", torch.zeros(len(self.steps)))

    def leader(self, stages: int) -> int:
        """The best of the first stages, and of equals the last."""
        return stages - 1 - int(self.kids[:stages].flip(0).argmin())


def train_into(
    folder: Path,
    material: Material,
    extra: Auxiliary,
    settings: Settings,
    seed: int,
    place: Workplace,
) -> Record:
    """Fill an empty folder, and return what was chosen and measured."""
    compute = place.compute
    features = Features(settings.features, compute)
    course = Curriculum.of(material, extra, features, seed)
    held = features(course.choosing).what
    sample_sheet(course.taught[:GRID]).save(folder / CROPS)

    def learn(steps: range) -> Generator[Losses]:
        for step in steps:
            losses = trainer.learn(step)
            if step + 1 in stages.steps:
                stage, generator = stages.steps.index(step + 1), trainer.finished()
                patches = draw_patches(generator, TRIAL, seed, compute)
                stages.grids[stage] = torch.from_numpy(patches[:GRID])
                if len(held):
                    stages.kids[stage] = kid(features(patches).what, held)
                if stages.leader(stage + 1) == stage:
                    stages.best.load_state_dict(generator.state_dict())
            yield losses

    with compute.session(seed), tuned_for(steady_shapes=True):
        trainer = Trainer(course.taught, settings, compute, seed)
        stages = _Stages(trainer, settings)
        checkpoint = Checkpoint(place.checkpoint, stages, trainer.optimiser, trainer.scaler, ALONE)
        words = "Training the generator", "Try a new --seed."
        losses = take_steps(learn, settings.steps, checkpoint, place, *words)
        patches = draw_patches(stages.best, BANK, seed, compute)
    bank = screened(patches, course, material.others.pixels, features, settings.flip)

    (folder / "samples").mkdir()
    for step, grid in zip(stages.steps, stages.grids.numpy(), strict=True):
        sample_sheet(grid).save(folder / "samples" / f"step-{step:06d}.png")
    sample_sheet((bank.patches if len(bank.patches) else patches)[:GRID]).save(folder / SAMPLES)
    save_patches(folder, bank.patches, bank.aspects)
    save_weights(stages.best, folder / "weights.safetensors")
    write_losses(folder, losses)
    curve = zip(map(str, stages.steps), stages.kids.tolist(), strict=True) if len(held) else ()
    return {
        "quality": bank.quality,
        "best_step": stages.steps[stages.leader(len(stages.steps))],
        "held_out": len(course.choosing) + len(course.scoring),
        "stages": {step: round(value, 3) for step, value in curve},
    }
