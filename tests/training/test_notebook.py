"""The training functions as a notebook calls them."""

import inspect

import pytest

import histobridge
from histobridge import UsageError, cross_validate, import_xml, noise_test, plan, train
from tests.helpers import annotated_slide, disc, one_line_error


@pytest.mark.parametrize("name", ["train", "plan", "cross_validate", "noise_test", "load_model"])
def test_every_keyword_is_in_the_signature(name):
    parameters = inspect.signature(getattr(histobridge, name)).parameters.values()
    assert not any(each.kind == each.VAR_KEYWORD for each in parameters)


@pytest.mark.parametrize(
    ("keyword", "value"),
    [("minutes", 0), ("steps", -1), ("seed", -1), ("mpp", float("nan")), ("device", "tpu")],
)
def test_an_error_names_the_keyword_or_its_flag(cli, study, tmp_path, keyword, value):
    with pytest.raises(UsageError, match=f"`{keyword}`"):
        train(study, tmp_path / "m", **{keyword: value})
    outcome = cli("train", study.folder, "--out", tmp_path / "m", f"--{keyword}={value}")
    one_line_error(outcome, f"--{keyword} ", status=2)


@pytest.mark.parametrize(
    ("call", "keyword"),
    [
        (lambda study, out: train(study, out, steps=2.5), "steps"),
        (lambda study, out: train(study, out, settings={"pacth": 3}), "settings"),
        (lambda study, out: train(study, out, recipe="atuo"), "recipe"),
        (lambda study, out: cross_validate(study, out, 1), "folds"),
    ],
)
def test_other_wrong_values_name_their_keyword(study, tmp_path, call, keyword):
    with pytest.raises(UsageError, match=f"`{keyword}`"):
        call(study, tmp_path / "m")


def test_objects_stand_for_their_folders(study, small, tmp_path):
    model = train(study, tmp_path / "model", steps=1, **small)
    by_object = plan(study, tmp_path / "a.toml", from_model=model)
    assert by_object == plan(str(study.folder), tmp_path / "b.toml", from_model=str(model.folder))
    with pytest.raises(UsageError, match="context model"):
        noise_test(model, study)
    with pytest.raises(UsageError, match="`probabilities`"):
        noise_test(model, study, probabilities=[30])


def test_a_study_object_includes_what_was_imported_after_it_was_opened(small, tmp_path):
    slide = annotated_slide(tmp_path / "a.tif", ("A", disc(99, 99, 30)))
    study = import_xml(slide, tmp_path / "study").study
    import_xml(annotated_slide(tmp_path / "b.tif", ("B", disc(99, 99, 30)), seed=1), study.folder)
    assert train(study, tmp_path / "model", steps=1, **small).classes == ["A", "B"]
