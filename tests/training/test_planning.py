"""What the plan makes of annotations, whatever tool drew them."""

import numpy as np
import pytest
import shapely
import shapely.affinity

import histobridge
from benchmarks.lungs import make_lung
from histobridge.training.patches import targets_of
from histobridge.training.plan import plan_training
from histobridge.training.recipe import load_recipe
from tests.helpers import disc
from tests.training.studies import lattice, study_of


def plan_for(folder, objects, **options):
    return plan_training(load_recipe("auto"), study_of(folder, objects, **options))


def jagged(shape, rng):
    points = shapely.get_coordinates(shapely.segmentize(shape, 3))[:-1]
    return shapely.Polygon(points + rng.uniform(-1, 1, points.shape)).buffer(0)


def test_glomerulus_sized_objects_are_worked_on_coarsely_and_split(tmp_path):
    plan = plan_for(tmp_path, lattice(95, 250, size=(1500, 800)), size=(1500, 800))
    steps = plan.cleanup[0][0].steps
    assert (plan.recipe.mpp, plan.recipe.boundary, plan.pipeline.detections) == (4, 0, [])
    assert steps.fill_holes and steps.split_two and 2000 < steps.min_area < 6000


def test_crowded_nuclei_keep_full_resolution_and_get_a_boundary(tmp_path):
    plan = plan_for(tmp_path, lattice(14, 28), mpp=0.25)
    assert (plan.recipe.mpp, plan.recipe.boundary, plan.pipeline.detections) == (0.25, 2, ["Red"])
    assert 10 < plan.cleanup[0][0].steps.min_area < np.pi * 3.5**2


def test_glands_keep_their_lumens_and_are_not_split(tmp_path):
    rings = [(name, shape.difference(shape.buffer(-12))) for name, shape in lattice(40, 100)]
    steps = plan_for(tmp_path, rings).cleanup[0][0].steps
    assert not (steps.fill_holes or steps.opening)
    assert not steps.split_two or steps.split_two >= shapely.Polygon(rings[0][1].interiors[0]).area


def test_long_jagged_outlines_that_touch_are_separate_objects(tmp_path):
    rng = np.random.default_rng(0)
    bars = [
        shapely.box(x, y, x + 70, y + 12) for x in range(20, 800, 90) for y in range(20, 200, 12)
    ]
    objects = [("Blue" if row % 60 < 30 else "Red", jagged(b, rng)) for row, b in enumerate(bars)]
    plan = plan_for(tmp_path, objects, mpp=0.25)
    assert plan.recipe.boundary and sorted(plan.countable) == ["Blue", "Red"]
    assert [sorted(group.classes) for group in plan.pipeline.cleanup] == [["Blue", "Red"]]


def test_the_kinds_of_one_structure_share_its_resolution(tmp_path):
    healthy = [("Red", disc(150 + 300 * n, 150 + 300 * (n % 2), 50 + 8 * n)) for n in range(12)]
    scarred = [
        ("Blue", disc(150 + 600 * n, 700, r)) for n, r in enumerate([25, 26, 27, 30, 70, 72])
    ]
    plan = plan_for(tmp_path, healthy + scarred, size=(3700, 900))
    assert plan.recipe.mpp >= 2 and len(plan.pipeline.cleanup) == 1


def test_a_region_beside_touching_objects_gets_no_boundary(tmp_path):
    sheets = [("Blue", shapely.box(10, y, 890, y + 40)) for y in (200, 250)]
    study = study_of(tmp_path, lattice(14, 28, size=(900, 180)) + sheets, mpp=0.25)
    plan = plan_training(load_recipe("auto"), study)
    assert (plan.recipe.boundary, plan.pipeline.regions) == (2, ["Blue"])
    part = plan.split.training[0]
    grid = study.open_slide(part.slide).grid()
    labels = targets_of(part, grid, study.values, 2, ["Blue"]).read(grid.window)
    assert (labels[:190] == 3).any() and not (labels[190:] == 3).any()


@pytest.mark.parametrize("name", ["colon", "lung"])
def test_real_nuclei_are_objects_and_real_tissue_is_regions(data, tmp_path, name):
    folder, out = data / name / "train", tmp_path / "study"
    images = sorted((folder / "images").iterdir())[:6]
    if name == "colon":
        maps = {"instance_maps": folder / "instances", "slide_mpp": 0.25}
        study = histobridge.import_masks(images, folder / "classes", out, **maps).study
    else:
        options = {"ignore": ["0"], "slide_mpp": 1}
        study = histobridge.import_masks(images, folder / "labels", out, **options).study
    plan = plan_training(load_recipe("auto"), study)
    is_colon = name == "colon"
    assert (bool(plan.recipe.boundary), plan.has_background) == (is_colon, is_colon)
    assert plan.countable == (list(plan.shapes) if is_colon else [])


def test_auto_adds_context_when_sizes_call_for_it(tmp_path):
    make_lung(tmp_path / "lung.tif", seed=0, side=1280)
    lung = histobridge.import_xml(tmp_path / "lung.tif", tmp_path / "lungs").study
    assert plan_training(load_recipe("auto"), lung).architecture.name == "joint"
    glomeruli = plan_for(tmp_path, lattice(95, 250, size=(1500, 1000)), size=(1500, 1000))
    assert glomeruli.architecture.name == "resnet-fpn"


def test_objects_that_touch_only_those_of_another_kind_get_a_boundary(tmp_path):
    corners = [(x, y) for x in range(20, 800, 90) for y in range(20, 250, 60)]
    pairs = [
        (name, shapely.box(x + shift, y, x + shift + 20, y + 30))
        for x, y in corners
        for name, shift in (("Red", 0), ("Blue", 20))
    ]
    assert plan_for(tmp_path, pairs).recipe.boundary
