"""Random sequences of commands and edits, against a plain model of what the person did.

Every object is a disc on one of ten spots, so the model is dictionaries from spot to class and
radius. It knows nothing of how histobridge matches, merges or records.
"""

import math
import random
from dataclasses import dataclass, field
from pathlib import Path

import pytest
import shapely
import tifffile

import histobridge
from histobridge import HistobridgeError, open_results, open_study
from tests.helpers import annotate, disc, snapshot
from tests.results.cohort import centres, scan
from tests.results.corrections import correct_in_imagescope, correct_in_qupath, entry_of

HALVES = {"left": shapely.box(0, 0, 200, 120), "right": shapely.box(200, 0, 400, 120)}
PREDICTED, SPOTS = dict.fromkeys(range(6), ("Red", 15)), range(10)
DRAWN_RADIUS = 18
EARLIER = {9: ("Red", 14)}  # in the XML beside the slide, before anything is predicted
IMPORTED = {0: ("Red", 17), 8: ("Blue", 15)}


@dataclass
class Slide:
    path: Path
    name: str
    shift: int
    viewer: str = ""
    """The one that the person works in: qupath, imagescope or into."""
    has_into: bool = False
    objects: dict = field(default_factory=dict)
    regions: frozenset = frozenset()
    undo: list = field(default_factory=list)
    is_away: bool = False
    accepted: dict | None = None
    withdrawn: frozenset = frozenset()
    void: dict = field(default_factory=dict)
    """The changes that were withdrawn."""
    is_read: bool = False
    """The last review found corrections in the viewer's file."""
    counted: dict = field(default_factory=lambda: PREDICTED)
    status: str = "predicted"
    imported: dict = field(default_factory=dict)
    old_layers: list = field(default_factory=list)
    layer: dict = field(default_factory=dict)
    """For each confirmed or corrected spot, its object or None."""

    doubtful: set = field(default_factory=set)
    """Spots that have ever changed after an accept, and so may be ignored."""

    def at(self, spot):
        return [*centres(self.shift), *((x, 90) for x in (35, 150, 250, 350))][spot]

    def half_of(self, spot):
        return "left" if self.at(spot)[0] < 200 else "right"

    def handed(self, viewer):
        return PREDICTED | EARLIER if viewer == "into" else PREDICTED

    def seen(self, objects):
        """Annotations as spots. Anything elsewhere, or twice on one spot, fails here."""
        found = {}
        for name, outline in zip(objects.classes, objects.geometries, strict=True):
            centre = outline.centroid.coords[0]
            (spot,) = [each for each in SPOTS if math.dist(self.at(each), centre) < 1]
            assert spot not in found
            found[spot] = name, round(math.sqrt(outline.area / math.pi))
        return found

    def corrections(self, objects, regions):
        """The changed spots, but for predictions that were deleted or renamed all at once."""
        handed = self.handed(self.viewer)
        changes = {s: objects.get(s) for s in SPOTS if objects.get(s) != handed.get(s)}
        changes = {spot: value for spot, value in changes.items() if value or spot in PREDICTED}
        outside = [spot for spot in PREDICTED if self.half_of(spot) not in regions]
        if all(spot in changes for spot in outside):
            for fate in (None, "Blue"):
                same = [s for s in PREDICTED if s in changes and (changes[s] or [None])[0] == fate]
                if len({*same} & {*outside}) >= max(3, len(outside) // 2 + 1):
                    return {spot: value for spot, value in changes.items() if spot not in same}
        return changes

    @property
    def confirmed(self):
        return {spot: v for layer in (*self.old_layers, self.layer) for spot, v in layer.items()}

    def check_background(self, mask):
        """Without an import, a spot is background only if a person has said so."""
        for spot in () if self.imported else SPOTS:
            x, y = self.at(spot)
            if spot not in self.confirmed:
                assert mask[y, x] == 255
            elif not self.confirmed[spot] and spot not in self.doubtful:
                assert mask[y, x] == 0

    def learned(self, is_held_out):
        objects = dict(self.imported)
        for spot, value in self.confirmed.items():
            if value and not (spot in objects and value == PREDICTED.get(spot)):
                objects[spot] = value
                is_models = spot in PREDICTED and (value[0] == "Blue" or value == PREDICTED[spot])
                if is_held_out and is_models:
                    del objects[spot]
        return objects


class Lab:
    def __init__(self, home, model, seed):
        self.home, self.model, self.random = home, model, random.Random(seed)
        self.slides = [Slide(Path(f"slides/{name}.tif"), name, n) for n, name in enumerate("ab")]
        for slide in self.slides:
            self.new_scan(slide)
        self.segment()

    results = property(lambda self: self.home / "results")
    study = property(lambda self: self.home / "study")

    def twice(self, command):
        """A repeated command changes nothing, and none changes a file that a person works in."""
        theirs = {
            f: f.read_bytes() for s in self.slides if s.viewer and (f := self.file(s)).exists()
        }
        failures, states = [], []
        for _ in range(2):
            try:
                failures.append(len(command().failed))
            except HistobridgeError:
                failures.append(len(self.slides))
            states.append(snapshot(self.home).items())
        assert not {path for path, _ in (states[0] ^ states[1]) | (theirs.items() - states[0])}
        assert failures[0] == failures[1]
        return failures[0]

    def file(self, slide):
        if slide.viewer == "qupath":
            return entry_of(self.results, slide.name).data_file
        own = self.results / f"{slide.name}.xml"
        return self.home / slide.path.with_suffix(".xml") if slide.viewer == "into" else own

    def new_scan(self, slide):
        path = scan(self.home / slide.path, slide.shift)
        path.with_suffix(".xml").unlink(missing_ok=True)
        annotate(path.with_suffix(".xml"), *self.drawn(slide, EARLIER))

    def drawn(self, slide, objects):
        return [(name, disc(*slide.at(spot), radius)) for spot, (name, radius) in objects.items()]

    def run_segment(self, slides, **options):
        exports = ["qupath", "imagescope"]
        return histobridge.segment(
            slides, self.model, self.results, exports=exports, report=False, **options
        )

    # What the person may do. Each takes a slide, and does nothing if that makes no sense now.

    def segment(self, _=None):
        if all(slide.is_read or not slide.is_away for slide in self.slides):
            assert not self.twice(lambda: self.run_segment(self.home / "slides"))

    def into(self, slide):
        if not slide.is_away and slide.accepted is None:
            path = self.home / slide.path
            assert not self.twice(lambda: self.run_segment(path, into=path.parent))
            slide.has_into = True

    def force(self, slide, is_rescan=False):
        if slide.is_away or (slide.path.stem != slide.name and slide.viewer == "qupath"):
            return
        is_edited = slide.viewer and (slide.objects != PREDICTED or slide.regions)
        work = self.file(slide).read_bytes() if is_edited and slide.viewer != "into" else None
        if is_rescan:
            slide.shift += 2
            self.new_scan(slide)
        self.run_segment(self.home / slide.path, force=not is_rescan)
        assert work is None or work in snapshot(self.home).values()
        # The same predictions keep their corrections in the person's own file.
        if is_rescan or slide.viewer != "into":
            slide.viewer, slide.undo, slide.regions = "", [], frozenset()
        slide.old_layers.append(slide.layer)
        slide.accepted, slide.withdrawn, slide.layer, slide.void = None, frozenset(), {}, {}
        slide.is_read, slide.counted, slide.status = False, PREDICTED, "predicted"

    def rescan(self, slide):
        if not slide.is_away and slide.shift < 8 and slide.path.stem == slide.name:
            self.force(slide, is_rescan=True)
            slide.has_into, slide.imported, slide.old_layers = False, {}, []
            self.review(slide)

    def edit(self, slide):
        if slide.is_away:
            return
        if not slide.viewer:
            viewers = ["into"] if slide.has_into else []
            is_named = slide.path.stem == slide.name  # the test finds an entry by that name
            slide.viewer = self.random.choice([*viewers * 2, "imagescope", *["qupath"] * is_named])
            slide.objects = slide.handed(slide.viewer)
        slide.undo.append((self.file(slide).read_bytes(), slide.objects, slide.regions))
        objects, spot = dict(slide.objects), self.random.choice(SPOTS)
        at, action = slide.at(spot), self.random.choice(["mark", "unmark", *["object"] * 4])
        if action == "mark":
            half = self.random.choice(list(HALVES))
            changes = {"add": [("Reviewed", HALVES[half])] * (half not in slide.regions)}
            slide.regions |= {half}
        elif action == "unmark":
            changes, slide.regions = {"unmark": True}, frozenset()
        elif spot not in objects:
            objects[spot] = "Red", DRAWN_RADIUS
            changes = {"add": [("Red", disc(*at, DRAWN_RADIUS))]}
        elif (action := self.random.choice(["delete", "reshape", "reclassify"])) == "delete":
            changes = {"delete": [at]}
            del objects[spot]
        elif action == "reshape":
            objects[spot] = objects[spot][0], 19
            changes = {"reshape": [(at, disc(*at, 19))]}
        else:
            objects[spot] = "Blue", objects[spot][1]
            changes = {"reclassify": [(at, "Blue")]}
        slide.objects = objects
        if slide.viewer == "qupath":
            correct_in_qupath(self.results, slide.name, **changes)
        else:
            correct_in_imagescope(self.file(slide).parent, self.file(slide).stem, **changes)

    def undo(self, slide):
        if slide.undo and not slide.is_away:
            content, slide.objects, slide.regions = slide.undo.pop()
            self.file(slide).write_bytes(content)

    def move(self, slide):
        """The viewer's file goes away, or comes back."""
        if slide.viewer:
            places = [self.file(slide), self.home / f"{slide.name}.away"]
            places[slide.is_away].rename(places[not slide.is_away])
            slide.is_away = not slide.is_away

    def move_all(self, _):
        self.home = self.home.rename(self.home.with_name(self.home.name + "+"))

    def rename(self, slide):
        if not slide.is_away:
            old, slide.path = slide.path, slide.path.with_stem(slide.path.stem + "x")
            for suffix in (".tif", ".xml"):
                (self.home / old.with_suffix(suffix)).rename(
                    self.home / slide.path.with_suffix(suffix)
                )

    def import_drawn(self, slide):
        file = self.home / "drawn" / slide.path.with_suffix(".xml").name
        file.unlink(missing_ok=True)
        annotate(file, *self.drawn(slide, IMPORTED))
        path = self.home / slide.path
        histobridge.import_xml(path, self.study, annotations=file.parent, force=True)
        assert not self.twice(
            lambda: histobridge.import_xml(path, self.study, annotations=file.parent)
        )
        slide.imported = IMPORTED

    def accept(self, slide):
        self.review(slide, accept=slide)

    def withdraw(self, slide):
        self.review(slide, withdraw=slide)

    def review(self, _, accept=None, withdraw=None):
        named = {k: s.path.name for k, s in (("accept", accept), ("withdraw", withdraw)) if s}
        failures = self.twice(
            lambda: histobridge.review(self.results, into=self.study, report=False, **named)
        )
        expected = [self.reviewed(s, s is accept, s is withdraw) for s in self.slides]
        assert failures == expected.count(False)

    def reviewed(self, slide, accept, withdraw):
        """What a review makes of the slide. False if it must be refused."""
        if slide.is_away and not withdraw and (slide.is_read or accept):
            return False
        if withdraw:
            slide.accepted, slide.old_layers = None, []
        is_there = slide.viewer and not slide.is_away
        regions = slide.regions if is_there else frozenset()
        slide.withdrawn = regions if withdraw else slide.withdrawn & regions
        has_edits = bool(is_there and slide.objects != slide.handed(slide.viewer))
        objects = slide.objects if has_edits or regions else slide.handed("into" * slide.has_into)
        regions -= slide.withdrawn
        slide.accepted = objects if accept else slide.accepted
        changes = slide.corrections(objects, regions) if has_edits else {}
        slide.void = changes if withdraw else dict(slide.void.items() & changes.items())
        slide.layer = {
            spot: objects.get(spot)
            for spot in SPOTS
            if slide.half_of(spot) in regions
            or (slide.accepted is not None and slide.accepted.get(spot) == objects.get(spot))
        }
        is_touched = has_edits or regions or slide.accepted is not None
        slide.is_read = bool(is_touched and (has_edits or (is_there and slide.regions)))
        slide.counted = objects if is_touched else PREDICTED
        is_whole = len(slide.layer) == len(SPOTS)
        if slide.accepted is not None:  # no older review shows where it has changed since
            slide.doubtful |= set(SPOTS) - slide.layer.keys()
            slide.layer = dict.fromkeys(SPOTS) | slide.layer
        slide.layer |= dict(changes.items() - slide.void.items())
        slide.status = "reviewed" if is_whole else "partly reviewed" if is_touched else "predicted"
        return True

    def check(self):
        results = open_results(self.results)
        entries = open_study(self.study).slides if self.study.exists() else []
        by_fingerprint = {entry.fingerprint: entry for entry in entries}
        assert len(results.finished) == len(self.slides)
        for slide in self.slides:
            assert results[slide.name].review_status == slide.status
            assert slide.seen(results.objects(slide.name)) == slide.counted
            entry = by_fingerprint.pop(results[slide.name].fingerprint, None)
            assert bool(entry) == bool(slide.imported or slide.layer or any(slide.old_layers))
            if entry:
                objects = open_study(self.study).labels(entry).objects
                assert slide.seen(objects) == slide.learned(entry.split == "validation")
                slide.check_background(tifffile.imread(open_study(self.study).mask_path(entry)))
        assert not by_fingerprint


WEIGHTS = {"edit": 12, "review": 5, "accept": 3, "undo": 3, "move": 2, "into": 2}
WEIGHTS |= dict.fromkeys(["segment", "force", "rescan", "withdraw", "rename", "move_all"], 1)
WEIGHTS |= {"import_drawn": 1}


@pytest.mark.parametrize("seed", [*range(8), 9, 14, 24, 67, 208, 292, 328])
def test_nothing_is_lost_and_nothing_is_invented(tmp_path, color_model, seed):
    lab = Lab(tmp_path / "lab", color_model, seed)
    for action in lab.random.choices(list(WEIGHTS), list(WEIGHTS.values()), k=40):
        slide = lab.random.choice(lab.slides)
        print(action, slide.name, slide.viewer)
        getattr(lab, action)(slide)
        lab.check()
