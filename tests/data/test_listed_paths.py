import pickle
from copy import deepcopy

from smallobj import read_dataset


def test_a_samples_paths_act_as_any_other(voc):
    sample = next(iter(read_dataset(voc).samples.values()))
    plain = voc.resolve() / "JPEGImages" / f"{sample.id}.png"
    for path in (sample.photo, deepcopy(sample.photo), pickle.loads(pickle.dumps(sample.photo))):
        assert {path} == {plain} and path.read_bytes() == plain.read_bytes()
        for name in ("name", "stem", "suffix", "parts", "parent"):
            assert getattr(path, name) == getattr(plain, name)
        assert path.with_suffix(".jpg") == plain.with_suffix(".jpg")
        assert path.resolve().relative_to(voc.resolve()).as_posix() == f"JPEGImages/{plain.name}"
        assert path.parents[1] == plain.parents[1] and path.as_uri() == plain.as_uri()
