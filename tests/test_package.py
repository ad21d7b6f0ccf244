import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import smallobj

ROOT = Path(__file__).resolve().parents[1]
FOLDERS = {"smallobj": "smallobj", "cli": "smallobj/cli", "detectors": "smallobj/detectors"}


def test_the_wheel_holds_every_module_and_runs_outside_the_checkout(tmp_path, voc):
    for folder in FOLDERS:
        skipped = shutil.ignore_patterns("__pycache__", "cli", "detectors")
        shutil.copytree(ROOT / folder, tmp_path / "source" / folder, ignore=skipped)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path / "source")
    modules = {
        f"{package}/{path.relative_to(tmp_path / 'source' / folder).as_posix()}"
        for folder, package in FOLDERS.items()
        for path in (tmp_path / "source" / folder).rglob("*.py*")
    }
    build = f"from setuptools.build_meta import build_wheel; build_wheel({str(tmp_path)!r})"
    subprocess.run([sys.executable, "-c", build], cwd="source", check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {n for n in wheel.namelist() if ".dist-info" not in n} == {
            *modules,
            "smallobj/py.typed",
            "smallobj/report/page.html",
        }
        wheel.extractall("site")
    code = "import smallobj.cli.main as m; print(m.__file__); m.main()"
    command = [sys.executable, "-c", code, "split-sizes", voc]
    done = subprocess.run(command, cwd="site", check=True, capture_output=True, text=True)
    assert done.stdout.startswith(str(tmp_path / "site")) and "drone" in done.stdout


def test_every_public_name_resolves():
    assert all(callable(getattr(smallobj, name)) for name in smallobj.__all__)
