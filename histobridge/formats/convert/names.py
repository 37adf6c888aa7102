"""What outputs are called, so that slides of one name stay apart."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from histobridge.formats.convert.sources import ENTRY_NUMBER, NOT_IN_FILE_NAMES, Source, shown_path
from histobridge.slides.names import SlideNames, name_key
from histobridge.support.files import real_path, stem_of
from histobridge.support.windows import allowed_stem


def output_files(sources: Sequence[Source], target: Path, to: str | None) -> dict[Source, Path]:
    """Under `target`, in folders like those below the inputs."""
    namesakes = defaultdict(list)
    for source in sources:
        if source.file:
            namesakes[name_key(str(source.below / stem_of(source.file)))].append(source)
    folders = {source: source.below for source in sources}
    for group in namesakes.values():
        if any(ways := telling_folders(source.file for source in group if source.file)):
            folders |= {source: Path(*way) for source, way in zip(group, ways, strict=True)}
    by_folder = defaultdict(list)
    for source, folder in folders.items():
        by_folder[name_key(str(folder))].append(source)
    files = {}
    for group in by_folder.values():
        for source, stem in zip(group, _stems(group), strict=True):
            suffix = to or ("xml" if source.is_from_qupath else "geojson")
            files[source] = target / folders[source] / f"{stem}.{suffix}"
    return {source: files[source] for source in sources}


def telling_folders(files: Iterable[Path]) -> list[list[str]]:
    """The folders of each file, from the first in which they differ."""
    ways = [real_path(file.parent).parts for file in files]
    shared = len(os.path.commonprefix(ways))  # noqa: RUF071
    return [[NOT_IN_FILE_NAMES.sub("_", name) for name in way[shared:]] for way in ways]


def _stems(sources: list[Source]) -> Iterator[str]:
    """A different name for each output. None could be paired with another source's slide."""
    slides = {s: [shown_path(s.entry)] if s.entry else s.slides for s in sources}
    names, taken = SlideNames(path for each in slides.values() for path in each), set()
    for place, (source, fitting) in enumerate(slides.items(), 1):
        entry_number = f".entry-{source.entry.entry_id if source.entry else place}"
        if source.file and (len(fitting) != 1 or ENTRY_NUMBER.search(stem_of(source.file))):
            stem = _own_stem(source.file)
        else:
            spellings = (stem_of(fitting[0]), fitting[0].name)
            own = [name for name in spellings if len(names.fitting(name)) == 1]
            stem = NOT_IN_FILE_NAMES.sub("_", own[0] if own else spellings[0] + entry_number)
        stem = allowed_stem(stem)
        while name_key(stem) in taken:
            stem += entry_number
        taken.add(name_key(stem))
        yield stem


def _own_stem(file: Path) -> str:
    """All of the name but the format's suffix, and that of a compression."""
    stem = stem_of(file)
    return file.stem if file.stem.lower() == f"{stem}.ome".lower() else stem
