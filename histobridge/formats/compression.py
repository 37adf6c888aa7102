"""Annotation files inside gzip and ZIP files, which QuPath exports and opens."""

import gzip
import zipfile
import zlib
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import IO, cast

from histobridge.errors import InputError
from histobridge.support.text import MAX_FILE_BYTES

MAX_RATIO = 300  # indented GeoJSON shrinks about 40 times, and a bomb 1,000 times
MAX_MEMBERS = 1000

SEQUENCE_SUFFIXES = (".ndjson", ".geojsonl", ".geojsons", ".jsonl")

_GZIP, _ZIP = b"\x1f\x8b", (b"PK\x03\x04", b"PK\x05\x06")
_MEMBER_SUFFIXES = (
    ".geojson",
    ".json",
    ".qpdata",
    ".xml",
    ".annotations",
    ".ndpa",
    *SEQUENCE_SUFFIXES,
)
_ANY_RATIO_BYTES = 64 << 20
_START_BYTES = 1 << 16
_BYTE_ORDER_MARKS = b"\xef\xbb\xbf\xfe\xff"
_BLOCK = 1 << 20
_UNPACK = "Unpack it, and give the files in it"
_DAMAGE = (EOFError, UnicodeDecodeError, gzip.BadGzipFile, zipfile.BadZipFile, zlib.error)


def is_compressed(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4).startswith((_GZIP, *_ZIP))


def start_of(path: Path) -> bytes:
    """How the file, or the first one in it, begins, without byte order mark and zero bytes."""
    with _opened(path) as file, closing(_members(path, file)) as members:
        start = next((stream.read(_START_BYTES) for _, stream in members if stream), b"")
    return start.replace(b"\0", b"").lstrip(_BYTE_ORDER_MARKS)


@contextmanager
def unpacked_files(path: Path) -> Iterator[dict[str, Path | None]]:
    """A temporary copy of each file by its name, or None if it is of no annotation format."""
    with TemporaryDirectory(prefix="histobridge-") as folder:
        copies: dict[str, Path | None] = {}
        size = 0
        with _opened(path) as file:
            for number, (name, stream) in enumerate(_members(path, file)):
                copies[name] = None
                if stream:
                    copies[name] = copy = Path(folder, str(number))
                    with copy.open("wb") as out:
                        while block := stream.read(_BLOCK):
                            size += out.write(block)
                            _check_size(path, size, file.tell())
        yield copies


def _check_size(path: Path, size: int, packed_size: int) -> None:
    if size > MAX_FILE_BYTES:
        cause = f"it unpacks to over the limit of {MAX_FILE_BYTES // 10**9} GB"
        raise InputError(path, cause, "Export fewer objects or measurements")
    if size > _ANY_RATIO_BYTES + MAX_RATIO * packed_size:
        cause = f"it unpacks to over the limit of {MAX_RATIO} times its size"
        raise InputError(path, cause, "If you trust it, unpack it first")


@contextmanager
def _opened(path: Path) -> Iterator[IO[bytes]]:
    try:
        with path.open("rb") as file:
            yield file
    except _DAMAGE as error:
        cause = f"this compressed file is damaged ({str(error)[:160]})"
        raise InputError(path, cause, "Copy or export it again") from None
    except NotImplementedError as error:
        raise InputError(path, f"this kind of ZIP is not read ({error})", _UNPACK) from None


def _members(path: Path, file: IO[bytes]) -> Generator[tuple[str, IO[bytes] | None], None, None]:
    is_zip = file.read(4).startswith(_ZIP)
    if not is_zip:
        yield path.name, _inflated(file)
        return
    with zipfile.ZipFile(file) as archive:
        entries = [each for each in archive.infolist() if not _is_bookkeeping(each.filename)]
        if any(each.filename.lower().endswith(".qpproj") for each in entries):
            raise InputError(path, "this ZIP holds a QuPath project", "Unpack it, and give that")
        if len(entries) > MAX_MEMBERS:
            raise InputError(path, f"this ZIP holds over {MAX_MEMBERS:,} files", _UNPACK)
        # In the order of the bytes, so that the position in the file tells how much was read.
        for entry in sorted(entries, key=lambda each: each.header_offset):
            if not entry.filename.lower().removesuffix(".gz").endswith(_MEMBER_SUFFIXES):
                yield entry.filename, None
                continue
            if entry.flag_bits & 1:
                raise InputError(path, "this ZIP has a password", _UNPACK)
            if entry.header_offset < 0:
                raise zipfile.BadZipFile("its list of files is wrong")
            # Python unpacks the other methods with no bound on memory.
            if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise NotImplementedError(f"compression method {entry.compress_type}")
            with archive.open(entry) as stream:
                yield entry.filename, _inflated(stream)


def _is_bookkeeping(name: str) -> bool:
    """Folders, and the hidden files that macOS adds."""
    return name.endswith("/") or PurePosixPath(name).name.startswith(".")


def _inflated(stream: IO[bytes]) -> IO[bytes]:
    stream.seek(0)
    is_gzip = stream.read(2) == _GZIP
    stream.seek(0)
    return cast(IO[bytes], gzip.GzipFile(fileobj=stream)) if is_gzip else stream
