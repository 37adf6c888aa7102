"""Between the URIs in a project and the files on this machine.

Paths of any system are handled as text with forward slashes: /mnt/a, C:/a or //server/share/a.
"""

import os
import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from urllib.parse import quote, unquote

from histobridge.slides.archives import files_under
from histobridge.slides.kinds import is_zarr
from histobridge.slides.names import SlideNames, first_file, name_key
from histobridge.support.files import split_series

_WINDOWS = re.compile(r"[A-Za-z]:|[\\/]{2}")
# Bio-Formats names a Zarr store by its folder, or by one of the records in it.
_IN_ZARR = re.compile(r"(?i)(?<=\.zarr)/(|\.zattrs|\.zgroup|zarr\.json|OME/METADATA\.ome\.xml)$")


def uri_of(path: Path, path_map: Mapping[str, str] | None = None) -> str:
    """The URI as Java spells it, under the name that the reviewers' machines use."""
    path = split_series(path)[0]  # a scene's number is an argument of QuPath's reader
    pairs = [(_local(here), there) for here, there in (path_map or {}).items()]
    pairs += [(Path(here).resolve().as_posix(), there) for here, there in pairs]
    absolute = _local(path)
    text = _swapped(absolute, pairs) or _swapped(path.resolve().as_posix(), pairs) or absolute
    start = "//" if text.startswith("//") else "" if text.startswith("/") else "/"
    return "file:" + start + quote(text, safe="/:", errors="surrogateescape")


def path_text(uri: str) -> str | None:
    """The path in a file URI. None for an image on a server, such as OMERO."""
    if not uri.lower().startswith("file:"):
        return None
    text = unquote(uri[5:].split("#")[0], errors="surrogateescape").replace("\\", "/")
    text = _IN_ZARR.sub("", re.sub(r"^//(localhost)?(?=/)", "", text))
    return text[1:] if re.match("/[A-Za-z]:", text) else text


class SlideFinder:
    """Finds the slides of a project that may have moved, or come from another machine."""

    def __init__(
        self,
        project: Path,
        saved_uri: str,
        uris: Iterable[str],
        folder: Path | None,
        path_map: Mapping[str, str] | None,
    ) -> None:
        self._home = Path(_local(project)).parent
        self._saved_home = posixpath.dirname(path_text(saved_uri) or "")
        self._folder = folder
        # Both directions are tried, so that the same `path_map` works on either machine.
        pairs = list((path_map or {}).items())
        self._maps = [(there, here) for here, there in pairs], pairs
        texts = set(filter(None, map(path_text, uris)))
        self._namesakes = Counter(name_key(posixpath.basename(text)) for text in texts)

    def find(self, uri: str) -> Path | None:
        """The file, or an OME-Zarr's folder. A URI does not say which scene is shown."""
        text = path_text(uri)
        if not text:
            return None
        for candidate in self._candidates(text):
            if found := first_file(candidate.parent, [candidate.name]):
                return found
            if is_zarr(candidate):
                return candidate
        return self._search(text)

    def _candidates(self, text: str) -> Iterator[Path]:
        yield from (Path(mapped) for pairs in self._maps if (mapped := _swapped(text, pairs)))
        if Path(text).is_absolute():
            yield Path(text)
        if self._saved_home:
            relative = posixpath.relpath("/" + text, "/" + self._saved_home)
            yield Path(_local(self._home / relative))

    def _search(self, text: str) -> Path | None:
        """By name. If several slides have that name, their folders must tell them apart."""
        name, parent = name_key(Path(text).name), name_key(Path(text).parent.name)
        found = self._names.fitting(text)
        if len(found) != 1 or name_key(found[0].name) != name:
            return None
        shares_folder = name_key(found[0].absolute().parent.name) == parent
        return found[0] if shares_folder or self._namesakes[name] == 1 else None

    @cached_property
    def _names(self) -> SlideNames:
        """Files of any suffix, since QuPath reads more formats than we do."""
        files = files_under(self._folder, [""]) if self._folder else ()
        return SlideNames(path for path in files if name_key(path.name) in self._namesakes)


def _local(path: Path | str) -> str:
    return Path(os.path.abspath(path)).as_posix()  # noqa: PTH100 (resolve() would follow a link)


def _swapped(text: str, pairs: Iterable[tuple[str, str]]) -> str | None:
    """The path with its longest matching folder replaced, or None if none matches."""
    parts = text.split("/")
    for old, new in sorted(pairs, key=lambda pair: -len(pair[0])):
        start = _slashed(old).split("/")
        fold = name_key if _WINDOWS.match(old) else str
        if list(map(fold, parts[: len(start)])) == list(map(fold, start)):
            return "/".join([_slashed(new), *parts[len(start) :]])
    return None


def _slashed(folder: str) -> str:
    return folder.replace("\\", "/").rstrip("/")
