"""Annotation files and QuPath projects, to and from `Annotations`."""

from histobridge.classes import CLASS_SOURCES, rename_classes, unnamed_layer_class
from histobridge.formats.geojson.reading import stated_origin
from histobridge.formats.reading import read_annotations
from histobridge.formats.writing import WRITABLE_SUFFIXES, write_annotations
from histobridge.slides.discovery import ANNOTATION_SUFFIXES, annotation_file_for

__all__ = [
    "ANNOTATION_SUFFIXES",
    "CLASS_SOURCES",
    "WRITABLE_SUFFIXES",
    "annotation_file_for",
    "read_annotations",
    "rename_classes",
    "stated_origin",
    "unnamed_layer_class",
    "write_annotations",
]
