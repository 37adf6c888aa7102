"""Folders of folders."""

import numpy as np
import pytest
from PIL import Image

from histobridge import InputError
from histobridge.slides.discovery import find_slides
from histobridge.slides.pairing import pair_files
from tests.helpers import write_slide
from tests.slides.pictures import squares, stained


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(b"x")
    return [folder / name for name in names]


def test_an_archive_is_searched_and_namesakes_stay_apart(segmented, tmp_path):
    """B7"""
    archive = tmp_path / "archive"
    for seed, case in enumerate(("2019/case-1", "2019/case-2", "2020.1 #2")):
        write_slide(archive / case / "HE.tif", squares(seed=seed), 2)
    touch(archive, "2019/case-1/logs/download.parcel", "notes.docx")
    flags = "--export", "qupath", "--export", "mask"
    outcome, areas = segmented(archive, *flags, out=archive / "results")
    assert outcome.status == 0 and len(areas) == 3
    assert "1 .docx" in outcome.err and "1 .parcel" in outcome.err

    outcome, again = segmented(archive, *flags, out=archive / "results")
    assert len(find_slides(archive / "2020.1 #2")) == 1
    assert again == areas and "3 skipped, 0 failed" in outcome.out


def test_what_is_no_slide_is_passed_over(tmp_path):
    """B7"""
    slides = touch(tmp_path, "a.mrxs", "b.vsi", "c.svs", "d.vms", "images/e.png", "p/f.svs")
    touch(tmp_path, "a/Data0000.jpg", "_b_/stack1/x.tif", "c_label.jpg", "d(1,0).jpg", "d_map2.jpg")
    touch(
        tmp_path, "masks/e.png", "images/e_mask.png", "p/project.qpproj", "p/data/1/thumbnail.jpg"
    )
    touch(tmp_path, ".trash/g.svs", "@eaDir/c.svs/SYNOPHOTO.jpg", "study/previews/c.jpg")
    (tmp_path / "study/study.json").write_text('{"format_version": 2}')
    (tmp_path / "images/study.json").write_text('{"StudyInstanceUID": "1.2"}')
    assert find_slides(tmp_path) == slides
    assert find_slides(tmp_path / "p") == slides[-1:]


def test_a_png_beside_a_jpeg_is_its_mask_only_if_it_looks_like_one(tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
    for name, pixels in {
        "a.jpg": stained(),
        "a.png": noise[..., 0] // 100,
        "b.jpg": stained(),
        "b.png": noise,
    }.items():
        Image.fromarray(pixels).save(tmp_path / name)
    assert [each.name for each in find_slides(tmp_path)] == ["a.jpg", "b.jpg", "b.png"]


def test_links_that_loop_or_repeat_give_each_slide_once(tmp_path):
    slides = touch(tmp_path, "a/s.svs")
    (tmp_path / "a/up").symlink_to(tmp_path)
    (tmp_path / "b").symlink_to(tmp_path / "a")
    assert find_slides(tmp_path) == slides


def test_a_parallel_tree_of_annotations_pairs_by_folder(tmp_path):
    slides = touch(tmp_path, "slides/1/a.svs", "slides/2/a.svs", "slides/3/a.svs")
    files = touch(tmp_path, "xml/1/a.xml", "xml/2/a.xml")
    assert pair_files(slides, tmp_path / "xml", [".xml"]) == dict(zip(slides, files, strict=False))
    assert pair_files(slides[1:2], tmp_path / "xml", [".xml"]) == {slides[1]: files[1]}
    assert pair_files(slides[2:], tmp_path / "xml", [".xml"]) == {}


def test_two_raters_folders_are_not_chosen_between(tmp_path):
    slides = touch(tmp_path, "slides/a.svs")
    touch(tmp_path, "xml/first/a.xml", "xml/second/a.xml")
    with pytest.raises(InputError, match=r"first.*second"):
        raise pair_files(slides, tmp_path / "xml", [".xml"])[slides[0]]


@pytest.mark.parametrize(
    ("image", "mask"),
    [("a.jpg", "a_mask.jpg"), ("a_img.jpg", "a_mask.png"), ("image_1.png", "mask_1.png")],
)
def test_a_mask_beside_its_image_is_paired_and_is_no_slide(tmp_path, image, mask):
    """C6"""
    image, mask = touch(tmp_path, image, mask)
    assert find_slides(tmp_path) == [image]
    assert pair_files([image], tmp_path, [".png", ".jpg"]) == {image: mask}
