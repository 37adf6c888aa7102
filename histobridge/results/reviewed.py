"""Where a slide has been reviewed already, so that no box is suggested there."""

from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import shapely

from histobridge.errors import InputError
from histobridge.geometry import Geometries, twins
from histobridge.results.folder import Results
from histobridge.results.record import SlideResult, as_geometry
from histobridge.results.saved import Saved
from histobridge.roles import REGION_CLASS, Role, roles_of
from histobridge.slides.info import SlideInfo
from histobridge.study.layers import areas_of
from histobridge.study.manifest import open_study
from histobridge.support.records import resolved_path


def reviewed_areas(
    results: Results, slide: SlideResult, info: SlideInfo, files: Iterable[Saved]
) -> Geometries:
    """What is confirmed in the results, in the slide's studies, or in files that are yet unread.

    What cannot be read only makes the boxes less useful, and `review` names it.
    """
    areas = [as_geometry(slide.review.region)] if slide.review and slide.review.region else []
    for place in slide.studies:
        with suppress(InputError):
            study = open_study(resolved_path(place, results.folder))
            for entry in (each for each in study.slides if each.fingerprint == slide.fingerprint):
                for layer in study.reviews(entry):
                    areas += list(areas_of(layer, REGION_CLASS))
    withdrawn = shapely.from_wkt(slide.withdrawn)
    for saved in files:
        with suppress(InputError):
            objects = saved.read(info)
            drawn = objects.geometries[(roles_of(objects) == Role.REVIEWED) & objects.has_area]
            areas += list(np.delete(drawn, twins(drawn, withdrawn)[0]))
    return np.array(areas, object)
