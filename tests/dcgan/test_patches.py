"""The measures of patches, and the checks that stand between a patch and its label."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch

from builders import COLOURS, random_voc
from smallobj import read_dataset
from smallobj.augment.blending import suited
from smallobj.dcgan import quality
from smallobj.dcgan.bank import screened
from smallobj.dcgan.curriculum import Auxiliary, Curriculum
from smallobj.dcgan.features import Features
from smallobj.dcgan.material import Material, Squares, Stretched, chosen_photos, gather
from smallobj.progress import SILENT
from smallobj.training.compute import choose_compute
from smallobj.training.distance import kid

NONE = np.zeros((0, 32, 32, 3), np.uint8)
NO_MORE = Stretched(NONE, np.zeros(0))
BIRD = COLOURS["bird"][::-1]


def noise(count, seed):
    return np.random.default_rng(seed).integers(256, size=(count, 32, 32, 3), dtype=np.uint8)


@pytest.fixture(scope="module")
def features():
    return Features("random", choose_compute("cpu"))


def test_kid_is_the_unbiased_cubic_kernel_distance():
    made, real = np.random.default_rng(0).normal(1, 3, (2, 7, 5))

    def mean(a, b):
        unit = (real**2).mean() * 5
        pairs = [(x, y) for n, x in enumerate(a) for m, y in enumerate(b) if a is not b or n != m]
        return np.mean([(x @ y / unit + 1) ** 3 for x, y in pairs])

    wanted = 1000 * (mean(made, made) + mean(real, real) - 2 * mean(made, real))
    assert kid(torch.tensor(made), torch.tensor(real)) == pytest.approx(wanted)
    a, b = torch.randn(2, 2000, 8, generator=torch.Generator().manual_seed(0))
    assert abs(kid(a, b)) < 3 and kid(a + 0.5, b) > 300


def test_collapse_and_copying_are_told_from_fresh_samples():
    crops = noise(50, 0)
    assert quality.diversity(noise(50, 1), crops) == pytest.approx(1, abs=0.02)
    assert quality.diversity(noise(1, 1).repeat(50, axis=0), crops) < 0.1
    assert quality.diversity(crops // 90, crops // 90) < 0.1
    assert not quality.copies(crops[1:], crops[:1], False).any()
    near, twice = crops // 8 * 8, np.concatenate([crops, crops])
    assert quality.copies(near, twice, False).all()
    assert not quality.copies(noise(50, 1), crops, True).any()
    mirrored = near[:, :, ::-1].copy()
    assert quality.copies(mirrored, crops, True).all()
    assert not quality.copies(mirrored, crops, False).any()


def stripes(count, seed, channel):
    """Squares of one colour with stripes. The narrower these are, the wider is the object."""
    rng = np.random.default_rng(seed)
    aspects = rng.uniform(-0.7, 0.7, count)
    waves = np.sin(np.arange(32) * 0.5 * np.exp(aspects)[:, None] + rng.uniform(0, 7, (count, 1)))
    squares = noise(count, seed) // 3
    squares[..., channel] += (80 + 80 * waves[:, None]).astype(np.uint8)
    return squares, aspects


def test_only_new_patches_of_the_class_are_kept_and_each_gets_its_aspect(features):
    (crops, aspects), (fresh, wanted) = stripes(300, 0, 2), stripes(60, 1, 2)
    course = Curriculum(crops, aspects, np.ones(300, bool), NONE, stripes(40, 2, 2)[0], None)
    others = np.concatenate([stripes(100, 3, 1)[0], noise(100, 4) // 3])
    bad = np.concatenate([crops[:20], stripes(20, 5, 1)[0], noise(20, 6), noise(20, 7) // 3])
    bank = screened(np.concatenate([fresh, bad]), course, others, features, mirrored=False)
    kept = (fresh[:, None] == bank.patches).all(axis=(2, 3, 4)).any(axis=1)
    assert kept.sum() == len(bank.patches) > 40
    assert np.abs(np.log(bank.aspects) - wanted[kept]).mean() < 0.15
    assert bank.quality["copies"] == round(20 / 140, 3)
    mistaken = np.concatenate([crops, stripes(300, 8, 0)[0]])
    mixed = replace(course, taught=mistaken, aspects=np.zeros(600), own=np.arange(600) < 300)
    assert not len(screened(stripes(30, 9, 0)[0], mixed, others, features, False).patches)
    good = screened(fresh, course, others, features, mirrored=False).quality
    assert good["kid"] < bank.quality["kid"] / 3 and good["precision"] > bank.quality["precision"]


@pytest.mark.parametrize("seed", range(20))
def test_held_out_crops_share_no_photo_with_the_taught_ones(features, seed):
    rng = np.random.default_rng(seed)
    photos = np.arange(count := rng.integers(1, 90)).repeat(rng.geometric(0.2, count))
    pixels = (
        np.zeros((len(photos), 32, 32, 3), np.uint8) + photos.astype(np.uint8)[:, None, None, None]
    )
    crops = Squares(pixels, np.zeros(len(photos)), np.zeros((len(photos), 4)), photos)
    course = Curriculum.of(
        Material(crops, crops, crops), Auxiliary(NO_MORE, NO_MORE), features, seed
    )
    parts = [part[:, 0, 0, 0] for part in (course.taught, course.choosing, course.scoring)]
    assert sorted(np.concatenate(parts)) == sorted(photos)
    assert sum(len(set(part)) for part in parts) == count
    assert (min(map(len, parts[1:])) >= 8) if len(photos) >= 96 else len(parts[0]) == len(photos)


def test_a_loose_picture_is_cut_to_its_object(tmp_path, features):
    dataset = read_dataset(random_voc(tmp_path / "d", count=150))
    label, samples = dataset.label_of("bird"), list(dataset.samples.values())
    material = gather(chosen_photos(samples, label, 0), label, 32, True, 1, SILENT)
    assert (material.crops.pixels == BIRD).all()
    assert (material.others.pixels == BIRD).all(axis=3).mean(axis=(1, 2)).max() < 0.95
    loose = np.full((2, 64, 64, 3), 20, np.uint8)
    loose[0, 20:46, 6:56], loose[1, 6:56, 12:38] = BIRD, BIRD
    material = replace(material, crops=material.crops[np.arange(0)])
    course = Curriculum.of(
        material, Auxiliary(NO_MORE, Stretched(loose, np.array([1.0, 1.0]))), features, 0
    )
    assert (course.taught == BIRD).all(axis=3).mean(axis=(1, 2)).min() > 0.65
    assert (
        course.aspects.min() - 1 < -0.3
        and course.aspects.max() - 1 > 0.3 < course.extent_overlap - 0.5
    )


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_a_patch_moves_towards_its_places_light_and_sharpness(dtype, channels):
    rng, white = np.random.default_rng(0), np.iinfo(dtype).max

    def texture(side, blur, tone):
        values = cv2.GaussianBlur(rng.normal(0, 0.1, (side, side)), (0, 0), blur) + tone
        return (values.clip(0, 1) * white).astype(dtype)[..., None].repeat(channels, axis=2)

    def detail(pixels):
        return np.abs(np.diff(pixels[..., 0].astype(float))).mean() / pixels[..., 0].mean()

    patch, target = texture(20, 0.6, 0.5), (5, 70, 25, 90)
    dull, crisp = (suited(patch, texture(99, *look), target) for look in ((1.5, 0.1), (0.1, 0.9)))
    assert (dull.shape, dull.dtype) == (patch.shape, dtype)
    assert (
        0.79 < dull[..., 0].mean() / patch.mean() < 1 < crisp[..., 0].mean() / patch.mean() < 1.26
    )
    assert detail(dull) < detail(patch) < detail(crisp)
    assert channels < 4 or np.array_equal(dull[..., 3], patch[..., 3])
    bright = texture(20, 0.6, 0.88)
    assert (
        suited(bright, np.full((99, 99, channels), white, dtype), target) == white
    ).mean() < 0.02


def test_pretrained_features_tell_birds_from_ships(shared):
    def seen(name, start):
        files = sorted((shared / "data/cifar10/train" / name).iterdir())[start : start + 100]
        return features(np.array([cv2.imread(str(file)) for file in files])).what

    features = Features("resnet18", choose_compute("cpu"))
    birds = seen("bird", 0)
    assert kid(seen("ship", 0), birds) > 10 * abs(kid(seen("bird", 100), birds))
