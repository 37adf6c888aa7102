import shutil
from pathlib import Path
from xml.sax.saxutils import quoteattr

import pytest

from histobridge.formats import read_annotations, write_annotations

GOLDEN = Path(__file__).parents[1] / "data" / "qupath-golden"


@pytest.fixture(params=["0.2.3", "0.3.2", "0.4.4", "0.5.1", "0.6.0", "0.7.0"])
def golden(request):
    """The folder of one QuPath version's project, images and expected values."""
    return GOLDEN / request.param


@pytest.fixture
def latest(tmp_path):
    """A copy of the newest golden folder, to change."""
    return shutil.copytree(GOLDEN / "0.7.0", tmp_path / "golden")


@pytest.fixture
def through(tmp_path):
    """Write to a format and read back."""

    def round_trip(annotations, suffix):
        write_annotations(annotations, tmp_path / f"trip{suffix}")
        return read_annotations(tmp_path / f"trip{suffix}")

    return round_trip


class Aperio:
    """Spells small files by hand, independently of our writer."""

    def __init__(self, folder):
        self.folder = folder

    @staticmethod
    def element(tag, content="", **attributes):
        spelled = "".join(f" {key}={quoteattr(str(value))}" for key, value in attributes.items())
        return f"<{tag}{spelled}>{content}</{tag}>"

    def region(self, points, extra="", **attributes):
        vertices = "".join(f'<Vertex X="{x}" Y="{y}" Z="0"/>' for x, y in points)
        return self.element("Region", f"{extra}<Vertices>{vertices}</Vertices>", **attributes)

    def square(self, low, high, **attributes):
        return self.region([(low, low), (high, low), (high, high), (low, high)], **attributes)

    def layer(self, *regions, extra="", **attributes):
        content = f"{extra}<Regions>{''.join(regions)}</Regions>"
        return self.element("Annotation", content, **attributes)

    def file(self, *layers, name="slide.xml", **attributes):
        path = self.folder / name
        path.write_text(self.element("Annotations", "".join(layers), **attributes), "utf-8")
        return path

    def read(self, *layers, **options):
        return read_annotations(self.file(*layers), **options)


@pytest.fixture
def aperio(tmp_path):
    return Aperio(tmp_path)
