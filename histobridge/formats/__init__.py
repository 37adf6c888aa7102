"""Annotation files and QuPath projects, to and from `Annotations`."""

from histobridge.formats.table import read_annotations, write_annotations

__all__ = ["read_annotations", "write_annotations"]
