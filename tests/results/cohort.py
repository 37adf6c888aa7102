"""Two synthetic slides of six red discs each, and the commands of the review loop on them."""

import json

import shapely
import tifffile

import histobridge
from tests.helpers import RED, TISSUE, disc, painted, write_slide
from tests.results.corrections import VIEWERS

LEFT, WHOLE = shapely.box(0, 0, 200, 120), shapely.box(0, 0, 400, 120)
NOTHING = {"accepted": 0, "edited": 0, "reclassified": 0, "deleted": 0, "added": 0}


def centres(shift=0):
    return [(x + shift, 35) for x in (35, 95, 155, 235, 295, 355)]


A, B = centres(), centres(4)
# One deleted and one drawn: the same count as predicted, so only the places tell them apart.
FIX = {"delete": [A[0]], "add": [("Red", disc(35, 90, 15))]}
FIXED = sorted([(35, 90), *A[1:]])


def scan(path, shift=0, mpp=1.0):
    discs = ((disc(*at, 15), RED) for at in centres(shift))
    return write_slide(path, painted(400, 120, *discs, ground=TISSUE), mpp)


def places(objects):
    points = shapely.get_coordinates(shapely.centroid(objects.geometries))
    return sorted(map(tuple, points.round().astype(int).tolist()))


class Cohort:
    def __init__(self, home, model, cli):
        self.home, self.model, self.cli = home, model, cli
        self.slides, self.results, self.study = home / "slides", home / "results", home / "study"
        self.a, self.b = self.slides / "a.tif", self.slides / "b.tif"
        if not self.slides.exists():
            scan(self.a)
            scan(self.b, 4)

    def segment(self, *flags, slides=None, exports=VIEWERS, status=0):
        exports = (f"--export={name}" for name in exports)
        command = "segment", slides or self.slides, "--model", self.model, "--out", self.results
        outcome = self.cli(*command, *exports, *flags)
        assert outcome.status == status, outcome.err
        return outcome

    def review(self, *flags, status=0):
        outcome = self.cli("review", self.results, *flags)
        assert outcome.status == status, outcome.err
        return outcome

    def row(self, *flags, name="a"):
        rows = json.loads(self.review("--json", *flags).out)
        return next(row for row in rows if row["slide"] == name)

    def correct(self, viewer="imagescope", name="a", **changes):
        VIEWERS[viewer](self.results, name, **changes)

    def counted(self, name="a"):
        """Where the objects are that the tables count."""
        return places(histobridge.open_results(self.results).objects(name))

    def learned(self, name="a"):
        """Where the objects are that training sees."""
        study = histobridge.open_study(self.study)
        return places(study.labels(study[name]).objects)

    def mask(self, name="a"):
        study = histobridge.open_study(self.study)
        return tifffile.imread(study.mask_path(study[name]))

    def summary(self):
        return json.loads((self.results / "report/summary.json").read_bytes())[0]
