"""Adding predictions to work that already exists. Nothing that is there is changed or removed."""

from collections.abc import Mapping
from pathlib import Path

from histobridge.errors import InputError
from histobridge.files import StrPath
from histobridge.formats.into.imagescope import XmlTarget
from histobridge.formats.into.qupath import ProjectTarget
from histobridge.formats.qupath import project_file

Target = XmlTarget | ProjectTarget

__all__ = ["Target", "open_target"]


def open_target(path: StrPath, *, path_map: Mapping[str, str] | None = None) -> Target:
    """A QuPath project, one Aperio XML file or a folder of them.

    Call `check(slide)` for every slide before the work starts, then `add(slide, predictions)`,
    which returns sentences that say what was written and what was left out.
    """
    path = Path(path)
    if project := project_file(path):
        return ProjectTarget(project, path_map)
    if path.is_dir() or (path.suffix.lower() == ".xml" and path.parent.is_dir()):
        return XmlTarget(path)
    cause = "predictions cannot be added to this" if path.exists() else "no such file or folder"
    raise InputError(path, cause, "Give --into a .qpproj file, an .xml file or a folder of XML")
