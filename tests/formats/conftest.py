import shutil
import uuid
from pathlib import Path
from xml.sax.saxutils import quoteattr

import numpy as np
import pytest
import shapely

from histobridge.annotations import Annotations
from histobridge.formats import read_annotations, write_annotations
from histobridge.formats.qupath.qpdata_writer import write_qpdata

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


@pytest.fixture
def detections_file(latest):
    """A .qpdata file of plain detections and cells, with new names now and then among them."""
    outlines = [shapely.Point(9 * n, 5).buffer(4, quad_segs=1 + n % 3) for n in range(24)]
    detections = Annotations.of(
        outlines,
        ids=[str(uuid.UUID(int=n)) for n in range(24)],
        kinds=["detection", "cell", "cell"] * 8,
        nuclei=[None, outlines[0], None] * 8,
        classes=["A"] * 9 + [""] * 5 + ["A: B"] * 10,
        planes=[(-1, n // 20, 0) for n in range(24)],
        measurements={"m": [np.nan if n % 5 == 0 else n for n in range(24)]},
    )
    write_qpdata(detections, {}, latest / "detections.qpdata")
    return latest / "detections.qpdata"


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
