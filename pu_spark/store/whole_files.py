"""Writes local files whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a path to write, which takes the place of `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def has_hard_links(folder: str) -> bool:
    """Mounts of object stores and file shares often have none. The folder is made if need be."""
    os.makedirs(folder, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".pu-spark-", dir=folder) as scratch:
        Path(scratch, "file").touch()
        try:
            os.link(Path(scratch, "file"), Path(scratch, "link"))
        except OSError:
            return False
    return True


@contextmanager
def mirrored(folder: Path) -> Iterator[Path]:
    """Gives a Delta table's folder under a plain path. What the block does there is then done to the table."""
    with tempfile.TemporaryDirectory(prefix="pu-spark-") as scratch:
        mirror = Path(scratch, "table")
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copytree(folder, mirror, copy_function=os.symlink)
        before = [path for path in mirror.rglob("*") if path.is_symlink()]
        yield mirror
        written = [path for path in mirror.rglob("*") if path.is_file() and not path.is_symlink()]
        # Data goes before the commit that names it, and a checkpoint before the pointer to it.
        for path in sorted(written, key=lambda path: (path.parent.name == "_delta_log", path.name)):
            with replacing(folder / path.relative_to(mirror)) as partial:
                shutil.copyfile(path, partial)
        for path in before:
            if not os.path.lexists(path):
                (folder / path.relative_to(mirror)).unlink()
