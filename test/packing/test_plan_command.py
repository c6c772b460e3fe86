"""`bufferkit plan` on files as people save them."""

import pytest

from bufferkit.cli.main import main

PLANNED = "id,lower,upper,size,offset\na,0,3,8,0\nb,2,5,4,8\nc,3,6,8,0\n"


@pytest.fixture
def run(tmp_path, capsys):
    def planned(text, *options):
        (tmp_path / "in.csv").write_bytes(text.encode())
        status = main(["plan", str(tmp_path / "in.csv"), *options])
        out, err = capsys.readouterr()
        return err if status else out

    return planned


@pytest.mark.parametrize(
    "text",
    [
        "id,lower,upper,size\na,0,3,8\nb,2,5,4\nc,3,6,8",
        "\ufeffID;Lower;Upper;Size;\r\na;0;3;8,0;\r\n;;;;\r\nb;2;5;4;\r\nc;3;6;8;\r\n",
        'My model\n\n"buffer"\t"start"\t"upper"\t"size"\n a \t0\t3\t8\nb\t2\t5\t4\nc\t3\t6\t8\n',
        "id lower upper size\ra  0 3 8\r#note\rb 2 5 4\rc 3 6 8\r",
        PLANNED,
    ],
)
def test_forms_of_one_table(run, text):
    assert run(text) == PLANNED


def test_end_is_inclusive_and_gaps_are_free(run):
    assert run("id,lower,end,size\na,0,3,8\nb,3,5,4\n").endswith("b,3,5,4,8\n")
    table = "id,lower,upper,size,gaps\na,0,9,8,{}\nb,3,5,4,\n"
    assert run(table.format("3-5")).endswith(",0\n")
    assert run(table.format("3-5@0:4")).endswith(",8\n")


def test_names_stay_text_in_a_spreadsheet(run):
    planned = run("id,lower,upper,size\n=1+1,-2,3,8\n")
    assert planned.endswith("'=1+1,-2,3,8,0\n")
    assert run(planned) == planned


@pytest.mark.parametrize(
    ("rows", "complaint"),
    [
        ("a,0,3,4.096", "in.csv:2: error: size is '4.096'"),
        ("a,0,3,4,096", "in.csv:2: error: 5 cells"),
        ("a,0,3,1\na,0,3,1", "in.csv:3: error: id 'a' is already used on line 2"),
        ("a,3,0,1", "in.csv:2: error: buffer 'a': its lifetime ends"),
        ("a,0,3,1\nb,0,3,2\nTotal,0,6,3", "in.csv:4: error: this row looks like the sum"),
    ],
)
def test_bad_rows_are_located(run, rows, complaint):
    assert complaint in run(f"id,lower,upper,size\n{rows}\n")


def test_a_failure_keeps_the_old_output(run, tmp_path):
    (out := tmp_path / "out.csv").write_text("old")
    assert "is 1 short" in run(PLANNED, "--capacity", "11", "-o", str(out))
    assert out.read_text() == "old"
    run(PLANNED, "--capacity", "12", "-o", str(out))
    assert out.read_text() == PLANNED
