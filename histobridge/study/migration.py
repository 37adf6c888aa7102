"""Giving layers to a study of format 1, which merged each review into the imported annotations."""

import numpy as np
import shapely

from histobridge.annotations import Annotations
from histobridge.formats import read_annotations, write_annotations
from histobridge.formats.marks import review_verdicts
from histobridge.geometry import subtracted, twins
from histobridge.roles import EXCLUDED_CLASS, REGION_CLASS, Role, roles_of
from histobridge.study.layers import areas_of, layer_digest
from histobridge.study.manifest import FORMAT_VERSION, MANIFEST, ReviewLayer, Study, StudySlide
from histobridge.support.files import backups_of
from histobridge.support.records import write_record


def migrated(study: Study) -> Study:
    """What training reads stays as it is."""
    if study.manifest.format_version < FORMAT_VERSION:
        for slide in study.slides:
            imported, slide.imported = study.annotations(slide), slide.unannotated
            if slide.review_digest:
                imported = _taken_apart(study, slide, imported)
            if slide.imported:
                write_annotations(
                    _without_sections(study, slide, imported), study.imported_path(slide)
                )
            slide.review_digest = None
        study.manifest.format_version = FORMAT_VERSION
        write_record(study.folder / MANIFEST, study.manifest)
    return study


def _taken_apart(study: Study, slide: StudySlide, merge: Annotations) -> Annotations:
    """Store the review as a layer, and return the import, which a backup has whole."""
    is_reviewed, is_object = review_verdicts(merge) != "", roles_of(merge) == Role.OBJECT
    slide.reviews = [ReviewLayer("format-1", "", slide.review_digest or "")]
    review = merge[is_reviewed | (~is_object & (merge.classes != EXCLUDED_CLASS))]
    write_annotations(review, study.review_path(slide, slide.reviews[0]))
    backups = map(read_annotations, backups_of(study.annotations_path(slide)))
    imported = next((each for each in backups if not review_verdicts(each).any()), None)
    if imported is None:
        # Without the backup, only the imported objects that the review has left are known.
        slide.imported = "sparse" if (is_object & ~is_reviewed).any() else None
        return merge[~is_reviewed & (merge.classes != REGION_CLASS)]
    bare = _without_sections(study, slide, imported)
    regions = areas_of(imported, REGION_CLASS)
    # The review has overwritten the import's rule. Only a sparse one left gaps in the region.
    expected = regions if len(regions) else subtracted(study.tissue(slide), imported.geometries)
    gaps = subtracted(expected, areas_of(merge, REGION_CLASS))
    is_sparse = layer_digest(bare, slide.mpp, True, slide.rank) == slide.labels_digest
    is_sparse |= shapely.area(gaps).sum() > 0.01 * shapely.area(expected).sum()
    slide.imported = "sparse" if is_sparse else "roi" if len(regions) else "sections"
    return imported


def _without_sections(study: Study, slide: StudySlide, imported: Annotations) -> Annotations:
    """Tissue sections that have no annotation are no part of a layer: each merge finds them."""
    excluded = np.flatnonzero(imported.classes == EXCLUDED_CLASS)
    sections = excluded[twins(imported.geometries[excluded], study.tissue(slide))[0]]
    return imported[np.delete(np.arange(len(imported)), sections)]
