"""Reading and writing files so that nobody's work is lost."""

import filecmp
import hashlib
import logging
import os
import re
import shutil
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from histobridge.errors import FileError, InputError, InUseError, OutputError
from histobridge.support import windows
from histobridge.support.in_use import check_free, in_use, is_refusal, patiently, remove, replace

StrPath = str | os.PathLike[str]

MASK_ENDING = ".mask.ome.tif"
LOCK_NAME = ".lock"
_PARTIAL = ".partial-"
# A staged file keeps this much of its name's end, which tells its format.
_STAGED_NAME = 24
# Only after a suffix that is known, since the name in a.v2.zip is a.v2.
_COMPRESSED = re.compile(
    r"(\.(?:\w*json[ls]?|qpdata|xml|annotations|ndpa|zarr))\.(?:gz|gzip|zip|bz2|xz)$", re.I
)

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
        windows.check_length(path, kind=InputError)
        cause = "this link leads nowhere" if path.is_symlink() else "no such file"
        raise InputError(path, cause, "Check the path")
    if not os.access(path, os.R_OK):
        raise InputError(path, "you may not read this file", "Check its permissions")
    if path.stat().st_size == 0:
        raise InputError(path, "the file is empty", "Copy or save it again")
    return path


def split_series(path: Path) -> tuple[Path, int | None]:
    """A scene of a file with several is called scan.czi#2, by the number of its series."""
    name, _, number = path.name.rpartition("#")
    if name.strip(".") and number.isascii() and number.isdecimal() and not os.path.lexists(path):
        file = path.with_name(name)
        if file.suffix or os.path.lexists(file):  # a Zarr store may have no suffix
            return file, int(number)
    return path, None


def with_series(path: StrPath, series: int | None) -> Path:
    """The opposite of `split_series`. Without a number, the path is left as it is."""
    file = split_series(Path(path))[0]
    return Path(path) if series is None else file.with_name(f"{file.name}#{series}")


def stem_of(path: Path) -> str:
    """The name shared by a slide and its companions: 'a' for a.svs, a.ome.zarr or a.json.gz."""
    file, series = split_series(path)
    if series is not None:
        return f"{stem_of(file)}.series-{series}"
    stem = Path(_COMPRESSED.sub(r"\1", path.name)).stem
    if stem.lower().endswith(".ome"):
        stem = stem[:-4].removesuffix(".mask")
    return stem


def real_path(path: StrPath) -> Path:
    """With every link followed. Unlike `Path.resolve`, a loop of links is no error."""
    return Path(os.path.realpath(path))


def files_in(folder: Path, suffixes: Iterable[str]) -> list[Path]:
    """The folder's files with one of the suffixes in any letter case, sorted, none hidden.

    A broken link counts, so that whoever opens it can name it.
    """
    endings = tuple(suffixes)
    return sorted(
        path
        for path in folder.iterdir()
        if path.name.lower().endswith(endings) and not (path.name.startswith(".") or path.is_dir())
    )


def digest(path: Path) -> str:
    with patiently(path, lambda: path.open("rb")) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def is_vacant(path: Path) -> bool:
    """Nothing is there but, at most, a folder with the leftovers of a killed run."""
    if not path.is_dir():
        return not path.exists()
    return all(each.name.startswith((_PARTIAL, LOCK_NAME)) for each in path.iterdir())


def check_output(path: StrPath, *, force: bool, inputs: Iterable[StrPath] = ()) -> Path:
    """Call before the work starts: refuses to replace an input, or anything without `force`.

    Also refused is what could not be written later: a file in use, or a path that Windows forbids.
    """
    _check_writable(path := Path(path))
    if is_vacant(path):
        return path
    for source in inputs:
        if real_path(source).is_relative_to(real_path(path)):
            raise OutputError(path, "writing here would replace an input", "Choose another output")
    if not force:
        raise OutputError(path, "it already exists", "Choose another output, or pass `force=True`")
    check_free([real_path(path)])
    return path


def _check_writable(path: Path) -> None:
    staged = len(f"{_PARTIAL}12345678/1234/_") + max(min(len(path.name), _STAGED_NAME), 12)
    windows.check_path(path, spare=max(staged - len(path.name), 0))


def backup_path(path: Path) -> Path:
    """An unused name beside `path`. Its suffix keeps viewers and importers from loading it."""
    candidates = (path.with_name(f"{path.name}.backup-{number}") for number in count(1))
    return next(candidate for candidate in candidates if not os.path.lexists(candidate))


def backups_of(path: Path) -> list[Path]:
    """The newest first."""
    newest = int(backup_path(path).name.rpartition("-")[2]) - 1
    return [path.with_name(f"{path.name}.backup-{number}") for number in range(newest, 0, -1)]


def set_aside(path: Path) -> None:
    """Rename a file or folder to its backup."""
    if not is_vacant(path):
        _keep_as_backup(path, path)


def _keep_as_backup(content: Path, path: Path) -> None:
    windows.check_length(backup := backup_path(path))
    name = patiently(path, lambda: content.rename(backup)).name
    # With its folder and ending, so that a backup that the line does not name can still be found.
    several = f"kept the earlier ones as {path.with_name('NAME' + name.removeprefix(path.name))}"
    log.warning("Kept the earlier %s as %s", path, name, extra={"for_several": several})


@contextmanager
def atomic_output(path: Path, *, backup: bool = False) -> Iterator[Path]:
    """Yield a name at which to make a file or folder, which becomes `path` once it is whole.

    What `path` held is replaced, through any link and with the same permissions. With `backup`
    it is kept under another name, unless the new file is the same. A folder is always kept,
    since people save their own files in folders.
    """
    if any(re.fullmatch(f"{_PARTIAL}[0-9a-f]{{8}}", part) for part in path.parts):
        # The caller has staged it already, and more folders would only lengthen the path.
        path.parent.mkdir(parents=True, exist_ok=True)
        yield (partial := path.with_name(f"_{path.name}"))
        _flush(partial)
        return replace(partial, path)
    _check_writable(path)
    target = real_path(path)
    leftovers = target.with_name(f"{_PARTIAL}{zlib.crc32(os.fsencode(target.name)):08x}")
    # Not tempfile, which ignores the umask and would lock colleagues out on a shared drive.
    staging = leftovers / os.urandom(2).hex()
    try:
        with _naming(path):
            remove_tree(leftovers)
            staging.mkdir(parents=True)
            yield (partial := staging / path.name[-_STAGED_NAME:])
            _flush(partial)
            _make_room(target, partial, backup)
            replace(partial, target)
    finally:
        remove_tree(staging)
        with suppress(OSError):
            leftovers.rmdir()


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """A full disk's error names no file, or a staging file that the user has never seen."""
    try:
        yield
    except OSError as error:
        if error.errno and (not error.filename or _PARTIAL in os.fsdecode(error.filename)):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    except FileError as error:
        if _PARTIAL in os.fspath(error.path):
            raise type(error)(path, error.cause, error.fix) from error
        raise


def explained(error: OSError) -> FileError:
    """The system's error as one line, with what to do about it."""
    if isinstance(error.filename, str | os.PathLike):
        path = Path(error.filename)
        if os.path.isfile(path) and is_refusal(error, path):  # noqa: PTH113 (never raises)
            return in_use(path)
        try:
            windows.check_path(path)
        except OutputError as refusal:
            return refusal
    fix = "Check the path, its permissions and the free space"
    return FileError(error.filename or "a file operation failed", error.strerror or str(error), fix)


def _flush(path: Path) -> None:
    if path.is_file():
        with patiently(path, lambda: path.open("r+b")) as file:
            os.fsync(file.fileno())


def remove_tree(folder: Path) -> None:
    """As far as possible. What stays is swept up by a later run."""
    shutil.rmtree(folder, ignore_errors=True)
    if windows.IS_WINDOWS and os.path.isdir(folder):  # noqa: PTH112 (never raises)
        with suppress(OSError, InUseError):
            for file in filter(Path.is_file, folder.rglob("*")):
                remove(file)
        shutil.rmtree(folder, ignore_errors=True)


def _make_room(path: Path, partial: Path, backup: bool) -> None:
    if path.is_dir() and is_vacant(path):
        shutil.rmtree(path)
    elif path.is_dir() or partial.is_dir():
        set_aside(path)
    elif path.exists():
        shutil.copymode(path, partial)
        if backup and not patiently(path, lambda: filecmp.cmp(path, partial, shallow=False)):
            check_free([path])  # or each refused attempt would leave another backup
            copy = shutil.copyfile(path, partial.with_name(".backup"))
            _flush(copy)
            shutil.copystat(path, copy)
            _keep_as_backup(copy, path)


def write_bytes(path: Path, data: bytes, *, backup: bool = False) -> None:
    with atomic_output(path, backup=backup) as partial:
        partial.write_bytes(data)


def append_line(path: Path, line: bytes) -> None:
    with _naming(path), patiently(path, lambda: path.open("ab")) as file:
        file.write(line + b"\n")
        file.flush()
        os.fsync(file.fileno())


def copy_file(source: Path, path: Path, *, backup: bool = False) -> None:
    with atomic_output(path, backup=backup) as partial:
        shutil.copyfile(source, partial)


def sweep_partial_files(folder: Path) -> None:
    """Remove files that a killed run left. A staged folder may be a training that still runs."""
    for staging in (*folder.glob(f"{_PARTIAL}*"), *folder.glob(f"*/{_PARTIAL}*")):
        if all(p.is_file() or p.name.startswith(_PARTIAL) for p in staging.glob("*/*")):
            remove_tree(staging)
