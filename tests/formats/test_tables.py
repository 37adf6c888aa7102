import pytest

from histobridge.errors import InputError
from histobridge.support.tables import read_table, write_table


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "latin-1"])
@pytest.mark.parametrize("d", [",", ";", "\t"])
def test_tables_as_spreadsheets_save_them(tmp_path, encoding, d):
    text = f'Cohort, 2; final\n\n Slide {d}PATIENT{d}\n{d}{d}\né.svs {d} "Müller, A"{d}\nb.svs\n'
    (tmp_path / "a.csv").write_text(text, encoding, newline="\r\n")
    assert read_table(tmp_path / "a.csv", ["slide", "patient"]) == [
        {"slide": "é.svs", "patient": "Müller, A"},
        {"slide": "b.svs", "patient": ""},
    ]


def test_one_required_column_does_not_hide_the_separator(tmp_path):
    (tmp_path / "a.csv").write_text("slide;size\na;0,5\n")
    assert read_table(tmp_path / "a.csv", ["slide"]) == [{"slide": "a", "size": "0,5"}]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,b\n1,2", "no line names the columns slide, class"),
        ("slide,class\nx,Tumor, grade 2", "line 2"),
        ("slide,class,Class\nx,y,z", "two columns"),
        ('slide,class\nx,"Tumor\ny,Stroma\n', "quote"),
    ],
)
def test_ambiguous_tables_are_refused(tmp_path, text, cause):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_table(tmp_path / "a.csv", ["slide", "class"])


def test_text_never_runs_as_a_formula_and_reads_back(tmp_path):
    texts = ["=1+1", "+ve", "-ve", "@x", "'=x", "'plain", 'a,"b"\nc', "腫瘍", "-1.5"]
    write_table(tmp_path / "a.csv", ["text", "n"], [(text, -2) for text in texts])
    assert [row["text"] for row in read_table(tmp_path / "a.csv", ["text"])] == texts
    lines = (tmp_path / "a.csv").read_text("utf-8").splitlines()
    assert lines[:3] == ["\ufefftext,n", "'=1+1,-2", "'+ve,-2"]
