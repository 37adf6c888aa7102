"""Small synthetic studies of coloured discs."""

from histobridge import import_xml
from tests.helpers import BLUE, RED, TISSUE, annotate, disc, painted, write_slide

SMALL = "patch = 64\nbatch = 4\nvalidations = 2\n[architecture]\noptions = { stages = 2 }\n"


def study_of(folder, objects, size=(900, 300), mpp=1.0, **options):
    colors = {"Red": RED, "Blue": BLUE}
    pixels = painted(
        *size, *((shape, colors[name]) for name, shape in objects if name in colors), ground=TISSUE
    )
    slide = write_slide(folder / "patient-4711.tif", pixels, mpp)
    annotate(slide.with_suffix(".xml"), *objects)
    return import_xml(slide, folder / "study", **options).study


def lattice(radius, pitch, rare=0, size=(900, 300)):
    centres = [
        (x, y)
        for x in range(pitch, size[0] - radius, pitch)
        for y in range(pitch, size[1] - radius, pitch)
    ]
    return [
        ("Blue" if rare and i % rare == 0 else "Red", disc(x, y, radius))
        for i, (x, y) in enumerate(centres)
    ]
