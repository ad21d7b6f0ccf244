"""Every command on drawn datasets that are tiny, long, crowded, sharp, or have many classes.

pip install psutil
python benchmarks/scale.py SCRATCH_FOLDER [DATASET…]

It prints the seconds of the whole command and of its library function, and the command's peak
memory with its workers. The datasets stay in the folder, and the longest takes 6 GB.
"""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import chdir, suppress
from pathlib import Path

import psutil
from drawn import Shape, draw

from smallobj.files import safe_name

DATASETS = {
    "tiny": Shape(20),
    "20,000 images": Shape(20_000),
    "200,000 images": Shape(200_000),
    "200 objects": Shape(50, objects=200, size=(2000, 1500)),
    "2,000 objects": Shape(50, objects=2000, size=(2000, 1500)),
    "100 classes": Shape(2000, classes=100),
    "1,000 classes": Shape(2000, classes=1000),
    "24 megapixels": Shape(10, objects=50, size=(6000, 4000)),
}
COMMANDS = [
    ("check", "voc", {}),
    ("convert", "voc", {"to": "coco"}),
    ("convert", "coco", {"to": "yolo"}),
    ("tile", "voc", {}),
    *(("split-sizes", form, {}) for form in ("voc", "yolo", "coco")),
    *(("oversample", form, {"strategy": 3, "amount": 0.05}) for form in ("yolo", "coco")),
    ("oversample", "voc", {"strategy": 3}),
    ("oversample", "voc", {"amount": 0.05}),
    ("evaluate", "voc", {"predictions": "../none.json"}),
    ("compare", "voc", {"predictions": {"none": "../none.json", "copy": "../copy.json"}}),
    ("train", "voc", {"steps": 2}),
    ("train-dcgan", "voc", {"class_name": "kind0", "steps": 2}),
]
ONLY_THE_COMMAND = 100_000
"""From so many images on, the library function is not timed too."""


def typed(options):
    for name, value in options.items():
        values = [f"{k}={v}" for k, v in value.items()] if isinstance(value, dict) else [value]
        yield from (f"--{name.removesuffix('_name')}={own}" for own in values)


def memory(process):
    """Of a process and its workers. A page that several share counts once."""
    with suppress(psutil.Error):
        workers = process.children()
        return sum(own.memory_full_info().pss for own in (process, *workers)) if workers else 0
    return 0


def as_command(arguments):
    """Its seconds, and the larger of its own exact peak and the sampled one with its workers."""
    line, peaks, done = [sys.executable, "-m", "smallobj", *arguments], [0], threading.Event()

    def watch():
        while not done.wait(0.25):
            peaks.append(memory(process))

    start = time.perf_counter()
    with Path("output.txt").open("wb") as output:
        process = psutil.Popen(line, stdout=output, stderr=output)
    threading.Thread(target=watch).start()
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    done.set()
    if status:
        sys.exit(Path("output.txt").read_text())
    return seconds, max(usage.ru_maxrss * 1024, *peaks)


def as_function(command, dataset, options):
    """Its seconds once it is imported."""
    script = (
        f"import smallobj, time; own = smallobj.{command.replace('-', '_')}\n"
        f"start = time.perf_counter(); own({dataset!r}, **{options!r})\n"
        "print(time.perf_counter() - start)"
    )
    return float(subprocess.check_output([sys.executable, "-c", script]))


def afresh(folder, job, *arguments):
    with tempfile.TemporaryDirectory(dir=folder) as empty, chdir(empty):
        return job(*arguments)


def main(scratch, *names):
    for name in names or DATASETS:
        shape, folder = DATASETS[name], Path(scratch, safe_name(name)).resolve()
        if not folder.exists():
            # A child starts with its parent's peak memory, so this process must stay small.
            (drawing := multiprocessing.Process(target=draw, args=(folder, shape))).start()
            drawing.join()
        for command, form, options in COMMANDS:
            words = [command, f"../{form}", *typed(options)]
            seconds, peak = afresh(folder, as_command, words)
            line = f"{name:15}{' '.join(words).replace('../', '')[:40]:41}"
            line += f"{seconds:8.2f} s{peak / 1e6:7,.0f} MB"
            if shape.images < ONLY_THE_COMMAND and not command.startswith("train"):
                line += f"{afresh(folder, as_function, command, words[1], options):8.2f} s"
            print(line, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
