"""python deploy/pack.py [ARCHIVE]

Packs pu_spark and its dependencies for spark-submit's --archives. They come from the environment that runs this
script, so that executors get exactly the driver's versions. Spark supplies pyspark, and each node supplies Python.
"""

import argparse
import io
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from importlib.metadata import Distribution, PackageNotFoundError, distribution
from importlib.util import cache_from_source, find_spec
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

_LAUNCHER = f"""#!/bin/sh
PYTHONPATH=$(cd "$(dirname "$0")/../lib" && pwd)${{PYTHONPATH:+:$PYTHONPATH}}
export PYTHONPATH
exec "${{PU_SPARK_PYTHON:-python{sys.version_info.major}.{sys.version_info.minor}}}" -s "$@"
"""
# Python skips the .pth files of a folder on PYTHONPATH. One of them gives pyspark 3.5 its distutils.
_SITE = "import os, site\nsite.addsitedir(os.path.dirname(__file__))\n"
_WARM_UP = """
import pu_spark as pu
from pu_spark.demo import synthetic_accounts

frame = synthetic_accounts(3000).drop(columns="truly_fraud")
for method in ("pu_bagging", "naive"):
    pu.fit(frame, method, id="account_id", label="confirmed_fraud", text=["last_message"]).score(frame)
"""


def dependencies() -> list[Distribution]:
    """Everything that pu_spark needs, directly or not, but pyspark."""
    seen: set[tuple[str, str]] = set()
    waiting = [("pu-spark", "")]
    while waiting:
        name, extra = wanted = waiting.pop()
        if wanted in seen or name == "pyspark":
            continue
        seen.add(wanted)
        for needed in map(Requirement, distribution(name).requires or []):
            if needed.marker is None or needed.marker.evaluate({"extra": extra}):
                waiting += [(canonicalize_name(needed.name), each) for each in ["", *needed.extras]]
    return [distribution(name) for name in sorted({name for name, _ in seen} - {"pu-spark"})]


def files_of(package: Distribution) -> Iterator[Path]:
    """Paths within site-packages, with the bytecode that spares each executor from compiling it."""
    if not package.files or (package.read_text("INSTALLER") or "").strip() == "conda":
        sys.exit(f"{package.name} was not installed from a wheel. Pack from a virtual environment that pip filled.")
    for file in package.files:
        if file.parts[0] != ".." and file.suffix != ".pyc":
            yield Path(file)
            if file.suffix == ".py" and "tests" not in file.parts:
                yield Path(cache_from_source(str(file)))


def stage_with_kernels(folder: Path) -> None:
    """Copy pu_spark, and run it once so that Numba leaves its machine code beside the source."""
    spec = find_spec("pu_spark")
    assert spec is not None
    shutil.copytree(Path(str(spec.origin)).parent, folder / "pu_spark", ignore=shutil.ignore_patterns("__pycache__"))
    # Numba may compare a file's exact time with its cache's, and unpacking can drop fractions of a second.
    for source in folder.rglob("*.py"):
        os.utime(source, (int(source.stat().st_mtime),) * 2)
    own = distribution("pu-spark")
    (metadata := folder / f"pu_spark-{own.version}.dist-info").mkdir()
    (metadata / "METADATA").write_text(own.read_text("METADATA") or "", encoding="utf-8")
    environment = {key: value for key, value in os.environ.items() if key != "NUMBA_CACHE_DIR"}
    subprocess.run([sys.executable, "-c", _WARM_UP], cwd=folder, env=environment, check=True)


def pack(archive: Path) -> None:
    files = {file: Path(str(package.locate_file(file))) for package in dependencies() for file in files_of(package)}
    archive.parent.mkdir(parents=True, exist_ok=True)
    # A job that starts meanwhile must not ship half an archive.
    with tempfile.TemporaryDirectory(dir=archive.parent) as scratch:
        staged, unfinished = Path(scratch, "lib"), Path(scratch, "archive")
        stage_with_kernels(staged)
        (staged / "sitecustomize.py").write_text(_SITE)
        with tarfile.open(unfinished, "w:gz", compresslevel=1, dereference=True, format=tarfile.GNU_FORMAT) as tar:
            launcher = tarfile.TarInfo("bin/python")
            launcher.size, launcher.mode = len(_LAUNCHER), 0o755
            tar.addfile(launcher, io.BytesIO(_LAUNCHER.encode()))
            tar.add(staged, "lib")
            for name, path in files.items():
                if path.is_file():
                    tar.add(path, f"lib/{name}")
        unfinished.replace(archive)


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("archive", nargs="?", type=Path, default=Path("dist/pu_spark.tar.gz"))
    archive = parser.parse_args().archive
    if not archive.name.endswith((".tar.gz", ".tgz")):
        parser.error("Spark unpacks an archive by its name, which must end in .tar.gz or .tgz")
    try:
        pack(archive.absolute())
    except PackageNotFoundError as error:
        sys.exit(f"{error.name} is not installed for {sys.executable}. Run `pip install .` with that Python first.")
    print(f"Wrote {archive} ({archive.stat().st_size / 1e6:.0f} MB). Submit with --archives '{archive}#environment'.")


if __name__ == "__main__":
    main()
