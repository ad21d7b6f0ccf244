import numpy as np
import pytest
from honest_intervals import World
from scipy import stats

from smallobj.evaluation.intervals import HELPS, HURTS, UNSURE, Resampled, difference


@pytest.mark.parametrize(
    "world", [World(60, 1, 1, 0), World(6, 1, 1, 0), World(30, 10, 1, 0), World(30, 1, 2, 0.5)]
)
def test_equal_arms_are_seldom_told_apart(world):
    """A true rate of 5% gives over 70 claims in 1,000 trials with a chance of 0.002."""
    assert world.verdicts(1000, samples=200)[UNSURE] >= 930


@pytest.mark.parametrize(("gain", "verdict"), [(1, HELPS), (-1, HURTS)])
def test_a_clear_difference_is_found(gain, verdict):
    assert World(100, 1, 3, 0.1, gain).verdicts(20, samples=100)[verdict] >= 18


def runs(aps):
    """Runs on so many images that only the seeds leave doubt."""
    return [Resampled(np.array([ap]), np.array([1e12]), 1e12, np.full(9, ap)) for ap in aps]


@pytest.mark.parametrize("baseline", [[0.40, 0.31], [0.4, 0.401, 0.402, 0.4], [0.2, 0.3, 0.5, 0.6]])
def test_seed_noise_gets_the_wider_of_students_and_welchs_intervals(baseline):
    arm = [0.45, 0.41, 0.48]
    found = difference(runs(arm), runs(baseline))
    tests = (stats.ttest_ind(arm, baseline, equal_var=equal) for equal in (True, False))
    assert (found.low, found.high) == pytest.approx(min(t.confidence_interval() for t in tests))
    assert found.covers_seeds and found.seed_share == pytest.approx(1)


def test_one_run_against_several_does_not_cover_the_seeds():
    assert not difference(runs([0.5]), runs([0.40, 0.41, 0.42])).covers_seeds


def test_one_object_decides_nothing():
    finds, misses = ([Resampled(np.array([ap]), np.ones(1), 1, np.full(9, ap))] for ap in (1.0, 0))
    assert difference(finds * 3, misses * 3).verdict == UNSURE
