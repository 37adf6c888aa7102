"""Converting annotation files, folders of them and QuPath projects into one another."""

from histobridge.formats.convert.audit import ConversionRow
from histobridge.formats.convert.converter import Conversion
from histobridge.formats.convert.run import convert

__all__ = ["Conversion", "ConversionRow", "convert"]
