"""Count and measure the objects in any annotation file.

usage: python examples/class_areas.py FILE
"""

import sys

import shapely

import histobridge

annotations = histobridge.read_annotations(sys.argv[1])
for name in annotations.class_names:
    objects = annotations[annotations.classes == name]
    print(f"{name}: {len(objects)} objects, {shapely.area(objects.geometries).sum():.0f} px²")
