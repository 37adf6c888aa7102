"""Reading and writing files so that nobody's work is lost."""

import filecmp
import hashlib
import logging
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from histobridge.errors import InputError, OutputError

StrPath = str | os.PathLike[str]

MASK_ENDING = ".mask.ome.tif"

log = logging.getLogger(__name__)


def as_paths(paths: StrPath | Iterable[StrPath]) -> list[Path]:
    """One path or several, as a list."""
    return [Path(paths)] if isinstance(paths, str | os.PathLike) else [Path(each) for each in paths]


def require_file(path: StrPath) -> Path:
    """Refuse a missing or empty file, or a folder."""
    path = Path(path)
    if path.is_dir():
        raise InputError(path, "this is a folder", "Give a file")
    if not path.exists():
        raise InputError(path, "no such file", "Check the path")
    if not os.access(path, os.R_OK):
        raise InputError(path, "you may not read this file", "Check its permissions")
    if path.stat().st_size == 0:
        raise InputError(path, "the file is empty", "Copy or save it again")
    return path


def stem_of(path: Path) -> str:
    """The name shared by a slide and its companions: 'a' for a.svs, a.ome.tif or a.mask.ome.tif."""
    stem = path.stem
    if stem.lower().endswith(".ome"):
        stem = stem[:-4].removesuffix(".mask")
    return stem


def files_in(folder: Path, suffixes: Iterable[str]) -> list[Path]:
    """The folder's files with one of the suffixes in any letter case, sorted, none hidden."""
    endings = tuple(suffixes)
    return sorted(
        path
        for path in folder.iterdir()
        if path.name.lower().endswith(endings) and not path.name.startswith(".") and path.is_file()
    )


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def check_output(path: StrPath, *, force: bool, inputs: Iterable[StrPath] = ()) -> Path:
    """Call before the work starts: refuses to replace an input, or anything without `force`."""
    path = Path(path)
    if not path.exists() or (path.is_dir() and not any(path.iterdir())):
        return path
    for source in inputs:
        if Path(source).resolve().is_relative_to(path.resolve()):
            raise OutputError(path, "writing here would replace an input", "Choose another output")
    if not force:
        raise OutputError(path, "it already exists", "Choose another output, or pass --force")
    return path


def backup_path(path: Path) -> Path:
    """An unused name beside `path`. Its suffix keeps viewers and importers from loading it."""
    candidates = (path.with_name(f"{path.name}.backup-{number}") for number in count(1))
    return next(candidate for candidate in candidates if not candidate.exists())


@contextmanager
def atomic_output(path: Path, *, backup: bool = False) -> Iterator[Path]:
    """Yield a name at which to make a file or folder, which becomes `path` once it is whole.

    What `path` held is replaced. With `backup` it is kept under another name, unless the new
    file is the same. A folder is always kept, since people save their own files in folders.
    """
    path = Path(os.path.abspath(path))  # noqa: PTH100 (resolve() would follow a link)
    path.parent.mkdir(parents=True, exist_ok=True)
    # Not tempfile, which ignores the umask and would lock colleagues out on a shared drive.
    staging = path.with_name(f".partial-{os.urandom(4).hex()}")
    staging.mkdir()
    try:
        partial = staging / path.name
        yield partial
        if partial.is_file():
            with partial.open("r+b") as file:
                os.fsync(file.fileno())
        _make_room(path, partial, backup)
        partial.replace(path)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _make_room(path: Path, partial: Path, backup: bool) -> None:
    if not path.exists():
        return
    if path.is_dir() and not any(path.iterdir()):
        path.rmdir()
    elif path.is_dir() or partial.is_dir():
        log.warning("Kept the earlier %s as %s", path, path.rename(backup_path(path)).name)
    elif backup and not filecmp.cmp(path, partial, shallow=False):
        kept = backup_path(path)
        shutil.copy2(path, kept)
        log.warning("Kept the earlier %s as %s", path, kept.name)


def write_bytes(path: Path, data: bytes, *, backup: bool = False) -> None:
    with atomic_output(path, backup=backup) as partial:
        partial.write_bytes(data)


def sweep_partial_files(folder: Path) -> None:
    """Remove files that a killed run left. A staged folder may be a training that still runs."""
    for staging in (*folder.glob(".partial-*"), *folder.glob("*/.partial-*")):
        if all(p.is_file() or p.name.startswith(".partial-") for p in staging.glob("*")):
            shutil.rmtree(staging, ignore_errors=True)
