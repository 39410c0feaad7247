import datetime
import errno
import json
import os
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import maxent
from maxent.files.storage import atomically
from maxent.files.tables import read_sheet

CLEAN = (
    "id,region,w,note\n00123,Süd,1.5,=1+1\n00124,NA,2,plain\n00125,Süd,0.5,\n00126,NA,1234.25,x\n"
)
MARGINS = "variable,level,target\nregion,Süd,0.45\nregion,NA,0.55\n"
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
SAMPLES = {
    "clean": CLEAN.encode(),
    "semicolons": EUROPEAN.replace("1234", "1.234").encode("cp1252"),
    "byte order mark": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16 tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "old Mac": CLEAN.replace("\n", "\r").encode(),
    "title": ("Survey, wave 2\n\n" + CLEAN).encode(),
    "title as wide as the table": ("Survey, wave 2, final, 2026\n" + CLEAN).encode(),
    "uneven titles": ("Survey;;;\nExported\n\n" + EUROPEAN).encode(),
    "padded title": ("Survey;;;\n;;;\n" + EUROPEAN + ";;;\n").encode(),
    "separator line": ("sep=;\n" + EUROPEAN).encode(),
    "group headings": ("Who,,What,\n" + CLEAN).encode(),
    "stray quotes": CLEAN.replace(",", "\t").replace("plain", '"Great" service').encode(),
    "blank rows": CLEAN.replace("\n", "\n\n").encode(),
    "case and spaces": CLEAN.replace("region,w", " Region , W").replace("Süd", "süd ").encode(),
    "thousands": CLEAN.replace("1234.25", '"1,234.25"').encode(),
}


def raked(command, sample=SAMPLES["clean"], margins=MARGINS, *options):
    Path("s.csv").write_bytes(sample)
    Path("m.csv").write_text(margins, encoding="utf-8")
    return command("rake", "s.csv", "m.csv", "--weights", "w", *options)


@pytest.mark.parametrize("name", SAMPLES)
def test_a_sample_as_people_save_it(name, command):
    assert raked(command, SAMPLES[name], MARGINS, "--out", "o.csv").exit_code == 0
    before, after = read_sheet(Path("s.csv")), read_sheet(Path("o.csv"))
    assert after.cells.iloc[:, :-1].to_numpy().tolist() == before.cells.to_numpy().tolist()
    assert after.cells.iloc[0, 0] == "00123"
    shares = [0.45 * 0.75, 0.55 * 2 / 1236.25, 0.45 * 0.25, 0.55 * 1234.25 / 1236.25]
    assert_allclose(after.numbers("weight") / 1238.25, shares)


@pytest.mark.parametrize(
    "margins",
    [
        'variable,level,target\nregion,Süd,"1,350"\nregion,NA,"1,650"\n',
        "Variable;Level;Target\nREGION;süd;45%\n;NA;55 %\n",
        "Targets for 2026\n\nvariable;level;target\nregion;Süd;0,45\nregion;NA;0,55\n",
        "count,category,variable\n450,Süd,region\n550,NA,region\n1000,Total,region\n",
        "region,Süd,45\nregion,NA,55\n",
        "region,n\nNA,550\nSüd,450\n",
        "variable,level,target\nregion:id,Süd:123,40\nregion:id,Süd:125,5\nregion:id,NA:124,5\nregion:id,NA:126,50\n",
    ],
)
def test_margins_as_people_type_them(margins, command):
    assert raked(command, SAMPLES["clean"], margins, "--out", "o.csv").exit_code == 0
    weights = read_sheet(Path("o.csv")).numbers("weight")
    assert weights.iloc[::2].sum() / weights.sum() == pytest.approx(0.45)


@pytest.mark.parametrize(
    ("sample", "margins", "message"),
    [
        (CLEAN, "variable;level;target\nregion;Süd;1,350\nregion;NA;1,650\n", "--decimal"),
        (
            CLEAN,
            "variable,level,target\nregion,Süd,1,350\nregion,NA,650\n",
            "row 2 ('region, Süd, 1, 350') has more cells",
        ),
        (CLEAN, MARGINS + "region,NA,0.1\n", "row 4 gives region = NA a second"),
        (CLEAN, MARGINS.replace("region", "regoin"), "Did you mean 'region'"),
        (CLEAN.replace("0.5", "half"), MARGINS, "row 4 has 'half'"),
        (CLEAN.replace("plain", '"open'), MARGINS, "unclosed quote"),
        (CLEAN.replace(",NA,2", ",,2"), MARGINS, "missing in 1 of 4"),
        (CLEAN, MARGINS.replace("0.45", "45%").replace("0.55", "55"), "mixes units"),
        ('region,q,w\nSüd,"1,2",1.234\nNA,"1,3",2.345\n', MARGINS, "--decimal"),
        ("", MARGINS, "empty"),
    ],
)
def test_what_is_ambiguous_or_broken_is_named(sample, margins, message, command):
    result = raked(command, sample.encode(), margins, "--out", "o.csv")
    assert result.exit_code == 2 and message in result.stderr and not Path("o.csv").exists()


@pytest.mark.parametrize(
    "text",
    [
        "wait\n1.5\n2.5\n8\n",
        "wait\n1,5\n2,5\n8\n",
        "1.5\n2.5\n8\n",
        "My waits\n\nwait\n1.5\n\n2.5\n8",
    ],
)
def test_one_column_alone(text, command):
    Path("d.csv").write_text(text)
    record = json.loads(command("fit", "d.csv", "x", "--interval", 0, "inf", "--json").stdout)
    assert (record["observations"], record["eta"]) == (3, [pytest.approx(-0.25)])


def test_decimal_commas_with_no_header_could_be_two_columns(command):
    Path("d.csv").write_text("1,5\n2,5\n8,0\n")
    words = "fit", "d.csv", "x", "--interval", 0, "inf", "--json"
    assert "--separator none" in command(*words).stderr
    assert json.loads(command(*words, "--separator", "none").stdout)["eta"] == [
        pytest.approx(-0.25)
    ]


@pytest.mark.parametrize("first", ["NA", "#DIV/0!", "about 3"])
def test_a_bad_first_value_is_not_taken_for_a_header(first, command):
    Path("d.csv").write_text(f"wait time\n{first}\n2.5\n8\n")
    assert "row 2" in command("fit", "d.csv", "x", "--interval", 0, "inf").stderr


def test_workbooks_and_parquet_keep_every_cell(command):
    assert raked(command, SAMPLES["clean"], MARGINS, "--out", "o.xlsx").exit_code == 0
    book = openpyxl.load_workbook("o.xlsx")
    assert [(cell.value, cell.data_type) for cell in book.active[2][:4]] == [
        ("00123", "s"),
        ("Süd", "s"),
        (1.5, "n"),
        ("=1+1", "s"),
    ]
    book.active.insert_rows(1, 2)
    book.active["A1"], book.active["F3"], book.active["F4"] = (
        "A title",
        "day",
        datetime.datetime(2026, 3, 5),
    )
    book.save("o.xlsx")
    assert command("rake", "o.xlsx", "m.csv", "--weights", "w", "--out", "o.parquet").exit_code == 0
    assert (
        command("rake", "o.parquet", "m.csv", "--weights", "w", "--out", "p.parquet").exit_code == 0
    )
    frame = pd.read_parquet("p.parquet")
    assert (
        frame.iloc[0, :4].tolist() == ["00123", "Süd", 1.5, "=1+1"] and frame["region"][1] == "NA"
    )
    assert frame["day"][0] == pd.Timestamp(2026, 3, 5)
    assert_allclose(frame["weight__"].to_numpy(float), frame["weight"].to_numpy(float))


def test_an_input_is_replaced_only_when_asked(command):
    result = raked(command, SAMPLES["clean"], MARGINS, "--out", "./s.csv")
    assert result.exit_code == 2 and Path("s.csv").read_bytes() == SAMPLES["clean"]
    assert raked(command, SAMPLES["clean"], MARGINS, "--out", "s.csv", "--force").exit_code == 0
    assert "weight" in read_sheet(Path("s.csv")).names


@pytest.mark.parametrize(
    ("mishap", "raised"),
    [
        (OSError(errno.ENOSPC, "No space"), maxent.ProblemError),
        (KeyboardInterrupt(), KeyboardInterrupt),
    ],
)
def test_a_failed_write_leaves_the_old_file_and_nothing_else(mishap, raised, tmp_path):
    def write():
        with atomically(tmp_path / "o.csv") as draft:
            draft.write_text("half")
            raise mishap

    (tmp_path / "o.csv").write_text("old")
    with pytest.raises(raised):
        write()
    assert os.listdir(tmp_path) == ["o.csv"] and (tmp_path / "o.csv").read_text() == "old"


def test_a_problem_file_finds_its_table_and_filters_its_rows(tmp_path):
    (tmp_path / "s.csv").write_bytes(SAMPLES["semicolons"])
    text = (
        'constraints = ["E[w] == 0.75"]\n[support]\ntable = "s.csv"\nrows = "region == \'Süd\'"\n'
    )
    (tmp_path / "p.toml").write_text(text, encoding="utf-8-sig")
    assert_allclose(maxent.load(tmp_path / "p.toml").solve().p, [0.25, 0.75])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("constraint = []", "Did you mean 'constraints'"),
        ("support = { integer = [1, 6] }", "Did you mean 'integers'"),
        ("[support]\nintegers = [1, 6]\nconstraints = []", "Move it above"),
        ("support = { values = [1] }\n[expect]\nconstraints = []", "Move it above"),
        ("format = 2", "format 2"),
        ("support = { table = 'none.csv' }", "Cannot read"),
        ("title = “x”", "straight quotes"),
        ("prior = " + "[" * 5000, "nested|not valid TOML"),
    ],
    ids=lambda text: text[:30],
)
def test_a_bad_problem_file_is_named(text, message, tmp_path):
    (tmp_path / "p.toml").write_text(text, encoding="utf-8")
    with pytest.raises(maxent.ProblemError, match=message):
        maxent.load(tmp_path / "p.toml")


KEYS = st.sampled_from(
    [
        "support",
        "values",
        "integers",
        "interval",
        "product",
        "table",
        "rows",
        "prior",
        "log_prior",
        "constraints",
        "ratio_bounds",
        "title",
        "format",
        "x",
    ]
)
LEAVES = st.sampled_from(
    [
        "1",
        "-2",
        "0.5",
        "inf",
        "nan",
        "true",
        "'x'",
        "'inf'",
        "''",
        "'E[x] == 1'",
        "1979-05-27",
        "9" * 400,
        "[0, 3]",
    ]
)
VALUES = st.recursive(
    LEAVES,
    lambda inner: (
        st.lists(inner, max_size=3).map(lambda items: f"[{', '.join(items)}]")
        | st.dictionaries(KEYS, inner, max_size=2).map(
            lambda d: "{" + ", ".join(f"{k} = {v}" for k, v in d.items()) + "}"
        )
    ),
    max_leaves=5,
)
SUPPORTS = st.builds(
    "{{ {} = {} }}".format,
    st.sampled_from(["values", "integers", "interval", "product", "table"]),
    VALUES,
)
FILES = st.builds(
    "support = {}\n{} = {}".format, st.just("{ integers = [0, 1] }") | SUPPORTS, KEYS, VALUES
)


@pytest.mark.filterwarnings("ignore:.*Windows-1252")
@settings(max_examples=800, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    FILES.map(str.encode)
    | SUPPORTS.map("support = {}".format).map(str.encode)
    | st.binary(max_size=30)
)
def test_any_file_loads_or_raises_a_problem_error(tmp_path, data):
    (tmp_path / "p.toml").write_bytes(data)
    try:
        problem = maxent.load(tmp_path / "p.toml")
    except maxent.ProblemError:
        return
    assert repr(problem).startswith("<Problem")


def test_a_footnote_under_the_margins_is_passed_over(command):
    assert raked(command, SAMPLES["clean"], MARGINS + "\nSource: the census\n").exit_code == 0


def test_decimal_commas_under_uneven_titles_do_not_separate(tmp_path):
    (tmp_path / "t.csv").write_text(
        "Survey;;\nExported\n\nsex;w;y\n" + "F;1,5;2,5\nM;1,2;3,5\n" * 2
    )
    assert read_sheet(tmp_path / "t.csv").numbers("y").tolist() == [2.5, 3.5] * 2


@pytest.mark.parametrize("top", ["sep=,\n", 'Waiting times\n""\n'])
def test_one_column_under_a_title(top, tmp_path):
    (tmp_path / "t.csv").write_text(top + "x\n3.97\n2.5\n4\n")
    assert read_sheet(tmp_path / "t.csv").numbers("x").tolist() == [3.97, 2.5, 4]
    (tmp_path / "t.csv").write_text(top + 'x\n""\n3.97\n2.5\n4\n')
    with pytest.raises(maxent.ProblemError, match="has no value"):
        read_sheet(tmp_path / "t.csv")
