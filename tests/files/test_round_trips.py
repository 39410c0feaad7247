import datetime
import decimal
import itertools
import os
import random
from pathlib import Path

import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest

import maxent
from tests.files.formats import INPUTS, OUTPUTS, load, save

HALVES = "variable,level,target\nsex,F,50%\nsex,M,50%\n"
WORDS = [
    "=1+1", "+44 20", "@home", "NA", "null", "TRUE", "a,b", "a;b", "a|b", "a\tb", 'say "hi"', '"',
    "two\nlines", " lead", "O'Brien", "Süd", "東京", "😀", "<r>x</r>", "&amp;", "#DIV/0!",
    "2020-01-02", "1/2", "45%", "$3", "", "\\",
]  # fmt: skip
FIGURES = [
    "250.1", "250.10", "007", "7", "7.0", "-0", "0", "1e3", "1E-05", "1000", "1,000", "+5", ".5",
    "5.", "0.1", "inf", "nan", "12345678901234567.25", "9007199254740993", "12345678901234567890",
    "0.10000000000000001", "1_000", "٣", "",
]  # fmt: skip
NUMBERS = [0, -1, 2**31, 10**14 + 1, 0.1, -2.5, 1e-7, 1e22, 123456.789, 1e-300, None]
DAYS = [datetime.date(1900, 3, 1), datetime.date(2024, 2, 29), datetime.date(9999, 12, 31), None]


@pytest.fixture
def convert(command):
    Path("m.csv").write_text(HALVES)

    def run(source, out, *options):
        done = command("rake", source, "m.csv", "--out", out, *options)
        assert done.exit_code == 0, done.stderr
        return load(out)

    return run


def is_same(sent, found):
    """Text comes back as that text, or as the number that prints as it."""
    if sent in ("", None):
        return found in ("", None) or found != found
    if isinstance(sent, datetime.date):
        return str(found).removesuffix(" 00:00:00") == str(sent)
    if isinstance(sent, str):
        return sent in ((found,) if isinstance(found, str) else (repr(found), f"{found:.15g}"))
    return float(found) == sent


@pytest.mark.parametrize(("source", "out"), list(itertools.product(INPUTS, OUTPUTS)))
def test_awkward_cells_come_back_through_every_pair_of_formats(source, out, convert):
    draw = random.Random(f"{source} {out}")
    for height in (2, 3, 12):
        pools = [WORDS, WORDS, WORDS + FIGURES, *[FIGURES] * 8, NUMBERS[:4], NUMBERS, DAYS]
        sent = {"sex": ["F", "M", *"F" * (height - 2)]}
        for at, pool in enumerate(pools):
            sent[f"v{at}"] = [
                draw.choice([v for v in pool if v]),
                *draw.choices(pool, k=height - 1),
            ]
        found = convert(
            save(f"in.{source}", [list(sent), *zip(*sent.values(), strict=True)]), f"out.{out}"
        )
        assert list(found) == [*sent, "weight"]
        for name, cells in sent.items():
            assert all(itertools.starmap(is_same, zip(cells, found[name], strict=True))), (
                cells,
                found[name],
            )
            assert len({v for v in cells if v}) == len(
                {f for v, f in zip(cells, found[name], strict=True) if v}
            )


@pytest.mark.parametrize("out", ["xlsx", "parquet", "sav"])
def test_plain_numbers_in_text_become_numbers(out, convert):
    Path("s.csv").write_text("sex;n;price;w\nF;1;1,50;0,30000000000000004\nM;;2,25;2\n")
    found = convert("s.csv", f"o.{out}")
    assert (found["n"][0], found["price"][0]) == (1, 1.5) and list(found["w"]) == [0.1 + 0.2, 2]


def arrow_table():
    return pa.table(
        {
            "sex": pa.array(["F", "M"], pa.string_view()),
            "kind": pa.array(["a", "b"]).dictionary_encode(),
            "list": [list(range(2000)), []],
            "record": [{"a": 1}, None],
            "wide": pa.array([2**64 - 1, None], pa.uint64()),
            "money": [decimal.Decimal("12345678901234567890.12"), None],
            "single": pa.array([0.1, None], pa.float32()),
            "fine": pa.array([1, None], pa.timestamp("ns", "UTC")),
            "odd": ["a\uffff\ufffe\x01b", "a\r\nb"],
            "huge": [float("inf"), 1.0],
            "month": pa.array(pd.array(["2020-01", None], "period[M]")),
        }
    )


@pytest.mark.parametrize("out", OUTPUTS)
def test_arrows_own_types(out, convert):
    pq.write_table(table := arrow_table(), "s.parquet")
    found = convert("s.parquet", f"o.{out}")
    if out == "parquet":
        assert pq.read_table("o.parquet").drop(["sex", "weight"]) == pq.read_table(
            "s.parquet"
        ).drop("sex")
        return
    first = {name: str(cells[0]) for name, cells in found.items()}
    assert first["list"] == str(list(range(2000))) and first["record"] == '{"a": 1}'
    assert (first["wide"], first["money"]) == (str(2**64 - 1), "12345678901234567890.12")
    assert (first["single"], first["month"], first["huge"]) == ("0.1", "2020-01", "inf")
    assert "00.000000001" in first["fine"] and list(found["odd"]) == table["odd"].to_pylist()


def test_pandas_reads_back_what_it_wrote(convert):
    frame = pd.DataFrame(
        {"sex": pd.Categorical(["F", "M"], ["M", "F", "X"], ordered=True), "tags": [[1], [2, 3]]},
        pd.Index(["p", "q"], name="who"),
    )
    frame.to_parquet("s.parquet")
    convert("s.parquet", "o.parquet")
    pd.testing.assert_frame_equal(
        pd.read_parquet("o.parquet").iloc[:, :2], pd.read_parquet("s.parquet")
    )
    assert convert("s.parquet", "o.csv")["who"] == ["p", "q"]


def test_a_folder_with_links_keys_and_old_timestamps(command, tmp_path):
    table = pa.table(
        {"sex": ["F", "M"], "until": [datetime.datetime(9999, 12, 31)] * 2, "tags": [[1], []]}
    )
    for folder in (Path("rows/year=2020/zip=007"), Path("elsewhere/zip=012")):
        folder.mkdir(parents=True)
        pq.write_table(
            table, folder / "a.parquet", use_deprecated_int96_timestamps=True, store_schema=False
        )
    os.symlink(tmp_path / "elsewhere", "rows/year=2021")
    done = command("solve", "--table", "rows", "P[year == 2020] == 0.8", "--out", "out")
    found = pd.read_parquet("out")
    assert done.exit_code == 0 and found.p.tolist() == pytest.approx([0.4, 0.4, 0.1, 0.1])
    assert set(found.zip) == {"007", "012"} and set(found.until.dt.year) == {9999}
    os.symlink(tmp_path / "rows", "rows/again")
    assert "would count twice" in command("solve", "--table", "rows").stderr


def test_a_workbooks_formulas_and_errors(command, convert):
    book = openpyxl.Workbook()
    for row in (["sex", "v", "twice"], ["F", "#DIV/0!", "=B2*2"], ["M", 10**20, "=B3*2"]):
        book.active.append(row)
    book.save("s.xlsx")
    assert command("rake", "s.xlsx", "m.csv").exit_code == 0
    done = command("rake", "s.xlsx", "m.csv", "--out", "o.csv")
    assert "the formula in C2 has no saved value" in done.stderr and not Path("o.csv").exists()
    book.active.delete_cols(3)
    book.save("s.xlsx")
    assert convert("s.xlsx", "o.parquet")["v"] == ["#DIV/0!", "1e+20"]


@pytest.mark.parametrize("kind", ["xlsx", "xls", "ods", "parquet", "sav", "dta", "xpt"])
def test_a_damaged_file_gets_a_message(kind, command):
    Path("m.csv").write_text(HALVES)
    data = Path(save(f"s.{kind}", [["sex", "v"], *[["F", 1], ["M", 2]] * 50])).read_bytes()
    assert command("rake", f"s.{kind}", "m.csv").exit_code == 0
    for broken in (
        b"",
        b"<html></html>",
        data[:100],
        data[: len(data) // 3] + data[len(data) // 2 :],
    ):
        Path(f"s.{kind}").write_bytes(broken)
        done = command("rake", f"s.{kind}", "m.csv")
        assert done.exit_code == 2, done.stderr


LABELS = {"sex": {1: "F", 2: "M"}, "score": {9: "Refused"}}


@pytest.mark.parametrize(("source", "out"), list(itertools.product(["sav", "dta"], repeat=2)))
def test_spss_and_stata_keep_their_labels(source, out, convert):
    frame = pd.DataFrame({"sex": [1, 2, 2], "score": [3, 9, 4]})
    write = getattr(pyreadstat, f"write_{source}")
    write(frame, f"s.{source}", column_labels={"sex": "Sex at birth"}, variable_value_labels=LABELS)
    assert list(convert(f"s.{source}", f"o.{out}")["weight"]) == pytest.approx([1.5, 0.75, 0.75])
    about = getattr(pyreadstat, f"read_{out}")(f"o.{out}")[1]
    assert about.variable_value_labels == LABELS and about.column_labels[0] == "Sex at birth"
    table = maxent.read_table(f"o.{out}")
    assert table.to_dict("list")["sex"] == ["F", "M", "M"] and table.score.tolist() == [3, 9, 4]
    assert maxent.rake(table, {"sex": {1: 10, 2: 30}}).weights.tolist() == pytest.approx(
        [10, 15, 15]
    )


@pytest.mark.parametrize("kind", ["sav", "dta"])
def test_codes_for_no_answer_are_missing_in_an_estimate_and_kept_in_the_output(
    kind, command, convert
):
    marks = (
        {"missing_ranges": {"score": [9]}}
        if kind == "sav"
        else {"missing_user_values": {"score": ["r"]}}
    )
    frame = pd.DataFrame({"sex": [1, 2, 2], "score": [3.0, 9.0 if kind == "sav" else "r", 5.0]})
    getattr(pyreadstat, f"write_{kind}")(
        frame, f"s.{kind}", variable_value_labels={"sex": LABELS["sex"]}, **marks
    )
    words = "rake", f"s.{kind}", "m.csv", "--mean", "score"
    assert "missing or infinite in 1" in command(*words).stderr
    assert "score: 3.666667" in command(*words, "--missing", "omit").stdout
    assert convert(f"s.{kind}", "o.csv")["score"] == ["3", "9" if kind == "sav" else ".r", "5"]
    convert(f"s.{kind}", f"o.{kind}")
    found = getattr(pyreadstat, f"read_{kind}")(f"o.{kind}", user_missing=True)[0]
    assert found.score.tolist() == frame.score.tolist()
    for constraint in ("P[sex == 1] == 0.5", "P[sex == 'F'] == 0.5"):
        assert command("solve", "--table", f"s.{kind}", constraint).exit_code == 0


def test_labels_that_are_other_codes_are_refused(command):
    pyreadstat.write_sav(
        pd.DataFrame({"sex": [1, 2]}), "s.sav", variable_value_labels={"sex": {1: "2", 2: "1"}}
    )
    Path("m.csv").write_text("sex,target\n1,0.3\n2,0.7\n")
    assert "its codes or its value labels" in command("rake", "s.sav", "m.csv").stderr


@pytest.mark.parametrize("other", [pl.from_pandas, pa.table], ids=["polars", "arrow"])
def test_polars_and_arrow_go_wherever_a_dataframe_does(other, survey):
    survey = survey.assign(t=survey.town < 4, region=survey.region.astype("category"))
    long = pd.DataFrame({"variable": "sex", "level": ["F", "M"], "target": [0.4, 0.6]})
    wide = pd.DataFrame({"region": ["NA", "North", "South"], "F": [1, 2, 3], "M": [4, 5, 6]})
    both, outcomes = survey[["age", "spend"]], {"age": range(18, 80), "town": range(12)}
    jobs = [
        lambda of: maxent.rake(of(survey), of(long), weights=of(survey)["design"]).weights,
        lambda of: maxent.rake(survey, {"sex": of(long[["level", "target"]])}).weights,
        lambda of: maxent.rake(of(survey), {"sex": of(wide)}, by="region").mean(of(survey)["age"]),
        lambda of: maxent.rake(survey, reference=of(survey[:99]), on=["sex", "age"]).weights,
        lambda of: maxent.rake(survey).mean("age", replicates=of(both), scale=1),
        lambda of: maxent.rake_many(of(survey), {"sex": of(wide)}).weights["North"],
        lambda of: maxent.balance(of(survey), "t", ["age", "region"]).weights,
        lambda of: (
            maxent.solve(of(survey), maxent.E(of(both)) == pd.Series({"spend": 140, "age": 50})).p
        ),
        lambda of: maxent.solve_many(
            survey, ["age", "spend"], of(pd.DataFrame({"spend": [140], "age": [50]}))
        ).p[0],
        lambda of: maxent.fit(of(survey), ["age", "town"], support=outcomes).solution.pmf(
            of(survey)
        ),
    ]
    for job in jobs:
        assert list(job(other)) == pytest.approx(list(job(lambda frame: frame)))
    assert maxent.fit_table(other(wide), {"region": [5, 7, 9]}).table.loc[
        "NA"
    ].tolist() == pytest.approx([1, 4])


@pytest.mark.parametrize(
    ("condition", "share"),
    [
        ("q >= 'Mid'", 0.75),
        ("q == 'Low' or q == 3", 0.75),
        ("q in ('Low', 2)", 0.5),
        ("s == 'a'", 0.25),
        ("s != 'Bee'", 0.25),
        ("ends == 'Good'", 0.5),
    ],
)
def test_an_expression_may_name_codes_or_labels(condition, share, command):
    frame = pd.DataFrame({"q": [1, 2, 3, 3], "s": list("abbb"), "ends": [1, 2, 3, 3]})
    labels = {
        "q": {1: "Low", 2: "Mid", 3: "High"},
        "s": {"a": "Apple", "b": "Bee"},
        "ends": {1: "Bad", 3: "Good"},
    }
    pyreadstat.write_sav(frame, "s.sav", variable_value_labels=labels)
    assert f"]: {share} " in command("rake", "s.sav", "--estimate", f"P[{condition}]").stdout
    assert maxent.solve(maxent.read_table("s.sav")).expect(f"P[{condition}]") == pytest.approx(
        share
    )


def test_long_durations_and_fine_times_are_kept(convert):
    frame = pd.DataFrame(
        {"sex": ["F", "M"], "spent": [90_000.0, 3600], "at": [13_802_403_723.456] * 2}
    )
    pyreadstat.write_sav(frame, "s.sav", variable_format={"spent": "TIME8", "at": "DATETIME23.3"})
    convert("s.sav", "o.sav")
    pd.testing.assert_frame_equal(
        pyreadstat.read_sav("o.sav", disable_datetime_conversion=True)[0].iloc[:, :3], frame
    )
    found = convert("s.sav", "o.csv")
    assert found["spent"] == ["90000", "3600"] and found["at"][0].endswith(".456")


def test_statas_short_floats_are_the_numbers_that_they_show(command):
    pd.DataFrame({"f": [0.1, 0.1, 0.1, 0.3]}, dtype="float32").to_stata("s.dta", write_index=False)
    Path("m.csv").write_text("f,target\n<=0.1,0.6\n>0.1,0.4\n")
    assert "]: 0.6 " in command("rake", "s.dta", "m.csv", "--estimate", "P[f == 0.1]").stdout


def test_an_index_that_is_not_row_numbers_is_a_column(convert, command):
    Path("rows").mkdir()
    pd.DataFrame({"sex": ["F", "M"]}, pd.RangeIndex(101, 103, name="id")).to_parquet(
        "rows/a.parquet"
    )
    assert command("rake", "rows", "m.csv", "--out", "out").exit_code == 0
    assert pd.read_parquet("out").id.tolist() == [101, 102]
    pd.DataFrame({"sex": ["F", "M"]}, [[7, 9], ["a", "b"]]).to_parquet("s.parquet")
    assert convert("s.parquet", "o.csv")["level_0"] == ["7", "9"]
