"""Train a generator into a folder: sample grids, weights and the bank of patches."""

from pathlib import Path

from smallobj.data.crops import save_patches
from smallobj.data.images import Pixels
from smallobj.dcgan.quality import measure
from smallobj.dcgan.sampling import draw_patches
from smallobj.dcgan.training import Trainer
from smallobj.files import SAMPLES, write_text
from smallobj.progress import Progress
from smallobj.report.sheets import sample_sheet
from smallobj.training.compute import Compute
from smallobj.training.weights import save_weights

BANK = 1024
GRID = 64
GRIDS = 8


def train_into(
    folder: Path, crops: Pixels, steps: int, seed: int, compute: Compute, progress: Progress
) -> dict[str, float]:
    """Fill an empty folder, and return the patches' quality."""
    grid_steps = {-(-steps * number // GRIDS) for number in range(1, GRIDS + 1)}
    (folder / "samples").mkdir()
    sample_sheet(crops[:: max(len(crops) // GRID, 1)][:GRID]).save(folder / "crops.png")
    log = ["step,discriminator,generator\n"]
    with compute.session(seed):
        trainer = Trainer(crops, compute, seed)
        for step in progress.track(range(1, steps + 1), "Training the generator", steps):
            log.append("{},{:.4f},{:.4f}\n".format(step, *trainer.step()))
            if step in grid_steps:
                grid = sample_sheet(draw_patches(trainer.generator, GRID, seed, compute))
                grid.save(folder / "samples" / f"step-{step:06d}.png")
        patches = draw_patches(trainer.generator, BANK, seed, compute)
    sample_sheet(patches[:GRID]).save(folder / SAMPLES)
    save_patches(folder, patches)
    save_weights(trainer.networks, folder / "checkpoint.safetensors")
    write_text(folder / "losses.csv", "".join(log))
    return measure(patches, crops)
