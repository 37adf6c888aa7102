"""Changing a results folder's files as a pathologist would in each viewer."""

import copy
import json
import uuid
from dataclasses import replace
from pathlib import Path

import shapely
from lxml import etree

from histobridge import Annotations, read_project
from histobridge.formats.qupath.qpdata_reader import read_qpdata
from histobridge.formats.qupath.qpdata_writer import write_qpdata


def entry_of(results, name):
    (entry,) = [e for e in read_project(results / "qupath") if Path(e.name).stem == name]
    return entry


def correct_in_qupath(results, name, *, delete=(), reclassify=(), reshape=(), add=(), unmark=False):
    """Objects are picked by a point in them. They keep their ids, as in QuPath."""
    entry = entry_of(results, name)
    objects, builder = read_qpdata(entry.data_file)
    classes, outlines = objects.classes.copy(), objects.geometries.copy()
    kept = (classes != "Reviewed") | (not unmark)

    def at(point):
        return shapely.contains_xy(objects.geometries, *point) & (objects.classes != "Reviewed")

    for point, new in reclassify:
        classes[at(point)] = new
    for point, new in reshape:
        outlines[at(point)] = new
    for point in delete:
        kept &= ~at(point)
    drawn = Annotations.of([shape for _, shape in add], classes=[name for name, _ in add])
    changed = replace(objects, classes=classes, geometries=outlines)[kept]
    write_qpdata(Annotations.concatenate([changed, drawn]), builder, entry.data_file)
    # QuPath draws new masked names whenever it opens a project.
    document = json.loads(entry.project.read_bytes())
    for image in document["images"]:
        image["randomizedName"] = str(uuid.uuid4())
    entry.project.write_text(json.dumps(document))


def correct_in_imagescope(
    results, name, *, delete=(), reclassify=(), reshape=(), add=(), unmark=False
):
    """On the XML's own elements, with every coordinate rounded to a whole pixel."""
    path = results / f"{name}.xml"
    tree = etree.parse(path)

    def region_at(point):
        for region in tree.xpath("Annotation[@Name!='Reviewed']/Regions/Region")[::-1]:
            corners = [(float(v.get("X")), float(v.get("Y"))) for v in region.iter("Vertex")]
            if shapely.contains_xy(shapely.Polygon(corners), *point):
                return region
        raise AssertionError(f"no region at {point}")

    def layer(name):
        found = tree.find(f"Annotation[@Name='{name}']")
        if found is None:
            found = copy.deepcopy(tree.find("Annotation[@Name='Reviewed']"))
            found.attrib.update({"Name": name, "Id": str(len(tree.getroot()) + 1)})
            etree.strip_elements(found, "Region", "Attribute")
            tree.getroot().append(found)
        return found.find("Regions")

    def draw(region, shape):
        etree.strip_elements(region, "Vertices")
        vertices = etree.SubElement(region, "Vertices")
        for x, y in shape.exterior.coords:
            etree.SubElement(vertices, "Vertex", X=str(x), Y=str(y))

    for region in tree.xpath("Annotation[@Name='Reviewed']/Regions/Region") if unmark else ():
        region.getparent().remove(region)
    for point in delete:
        region_at(point).getparent().remove(region_at(point))
    for point, new in reclassify:
        layer(new).append(region_at(point))
    for point, new in reshape:
        draw(region_at(point), new)
    for class_name, shape in add:
        draw(etree.SubElement(layer(class_name), "Region", Id="999", Type="0"), shape)
    for vertex in tree.iter("Vertex"):
        vertex.attrib.update({axis: str(round(float(vertex.get(axis)))) for axis in "XY"})
    tree.write(path)


VIEWERS = {"qupath": correct_in_qupath, "imagescope": correct_in_imagescope}
