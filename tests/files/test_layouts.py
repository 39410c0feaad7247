import json
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

import maxent
from tests.files.formats import GRIDS, INPUTS, load, save, save_workbook

HEADER = ["sex", "age", "area", "w", "y"]
ROWS = [
    ["F", 20, "a", 1.5, 3],
    ["F", 70, "a", 1, 4],
    ["M", 30, "a", 2, 8],
    ["M", 66, "b", 0.5, 1],
    ["F", 40, "b", 1, 5],
]
LONG = [["sex", "F", 450], ["sex", "M", 550], ["age", "18-64", 700], ["age", "65+", 300]]
ROLES = ["variable", "level", "target"]
WANTED = maxent.rake(
    pd.DataFrame(ROWS, columns=HEADER), pd.DataFrame(LONG, columns=ROLES), weights="w"
)
SAMPLES = {
    "title": [["Survey of 2026"], [], HEADER, *ROWS],
    "two titles": [["Survey"], ["Exported on", "Monday"], [], HEADER, *ROWS],
    "indented": [[], *([None, *row] for row in (HEADER, *ROWS))],
    "spaced": [part for row in (HEADER, *ROWS) for part in (row, [])],
    "footer": [HEADER, *ROWS, [], ["Copyright 2026, all rights reserved"], ["Printed in May"]],
    "footnote": [HEADER, *ROWS, ["Source: a panel"]],
    "case": [
        [name.upper() + " " for name in HEADER],
        *([row[0].lower(), *row[1:]] for row in ROWS),
    ],
    "numbers as text": [HEADER, *([str(value) for value in row] for row in ROWS)],
}
INTRUDERS = {
    "a second table": ([*ROWS, [], ["Annual figures"], HEADER, *ROWS], "row 8 ('Annual figures')"),
    "no title": ([*ROWS, [], ["sex", "mean", "area", "n", "sum"], ROWS[0]], "row 8 ('sex, mean"),
    "a wider one": ([*ROWS, [], ["Other table"], [*HEADER, "z"], [*ROWS[0], 1]], "'Other table'"),
    "the header again": ([*ROWS, HEADER, *ROWS], "row 7 ('sex, age"),
    "units": ([[None, "years", None, None, "kg"], *ROWS], "row 2 ('years, kg')"),
    "questions": (
        [["Your sex?", "Your age?", "Where?", "Weight", "Score"], *ROWS],
        "row 2 ('Your sex?",
    ),
    "a total": ([*ROWS, ["Total", None, None, 6, 21]], "row 7 ('Total, 6, 21')"),
    "a total first": ([["Total", None, None, 6, 21], *ROWS], "row 2 ('Total"),
    "a subtotal": ([*ROWS[:3], ["Total", None, "a", 4.5, 15], *ROWS[3:]], "row 5 ('Total"),
    "a narrower table": ([*ROWS, [], ["kind", "name"], [1, "x"]], "row 8 ('kind, name')"),
    "a bare total": ([*ROWS, [], [None, None, None, 6, 21]], "row 8 ('6, 21')"),
}
TARGETS = {
    "long": [[ROLES, *LONG]],
    "further columns": [[["year", *ROLES, "source"], *([2021, *row, "census"] for row in LONG)]],
    "other names": [
        [
            ["scheme", "variable", "category", "target_percent"],
            *(["main", v, k, n / 10] for v, k, n in LONG),
        ]
    ],
    "totals": [[ROLES, *LONG[:2], ["sex", "Total", 1000], *LONG[2:], ["Total", None, 2000]]],
    "a file a variable": [
        [["sex", "n", "source"], ["F", 450, "x"], ["M", 550, "x"], ["Total", 1000, "x"]],
        [["age", "share"], ["18-64", 0.7], ["65+", 0.3]],
    ],
    "named by the file": [
        [["category", "count"], ["F", 450], ["M", 550]],
        [["band", "people"], ["18-64", 700], ["65+", 300]],
    ],
}


def shares(done):
    assert done.exit_code == 0, done.stderr
    weights = pd.Series(load("o.parquet")["weight"])
    return (weights / weights.sum()).tolist()


def raked(command, sample, *targets):
    return command("rake", sample, *targets, "--weights", "w", "--out", "o.parquet")


@pytest.mark.parametrize("kind", GRIDS)
@pytest.mark.parametrize("variant", SAMPLES)
def test_a_sample_as_people_lay_it_out(variant, kind, command):
    done = raked(command, save(f"s.{kind}", SAMPLES[variant]), save("m.csv", [ROLES, *LONG]))
    assert shares(done) == pytest.approx(WANTED.solution.p)
    assert ("passed over the footer" in done.stderr) == variant.startswith("foot")


@pytest.mark.parametrize("kind", GRIDS)
@pytest.mark.parametrize("variant", INTRUDERS)
def test_a_row_that_is_not_data_is_quoted(variant, kind, command):
    rows, message = INTRUDERS[variant]
    done = command("solve", "--table", save(f"s.{kind}", [HEADER, *rows]), "E[y] == 4")
    assert done.exit_code == 2 and message in done.stderr


@pytest.mark.parametrize("kind", INPUTS)
@pytest.mark.parametrize("variant", TARGETS)
def test_targets_as_people_lay_them_out(variant, kind, command):
    names = ["sex", "age"] if TARGETS[variant][1:] else ["m"]
    files = [
        save(f"{name}.{kind}", rows) for name, rows in zip(names, TARGETS[variant], strict=True)
    ]
    assert shares(raked(command, save("s.csv", [HEADER, *ROWS]), *files)) == pytest.approx(
        WANTED.solution.p
    )


@pytest.mark.parametrize("kind", GRIDS)
def test_levels_as_columns(kind, command):
    save("s.csv", [HEADER, *ROWS])
    for header in (["F", "M", "age:18-64", "age:65+"], ["sex_F", "sex=M", "age.18-64", "age.65+"]):
        done = raked(
            command, "s.csv", save(f"m.{kind}", [["Total", *header], [1000, 450, 550, 700, 300]])
        )
        assert shares(done) == pytest.approx(WANTED.solution.p)
    save(
        f"m.{kind}",
        [["area", "F", "M", "All"], ["a", 30, 20, 50], ["b", 10, 40, 50], ["Total", 40, 60, 100]],
    )
    for options in ([], ["--by", "area"]):
        assert shares(raked(command, "s.csv", f"m.{kind}", *options)) == pytest.approx(
            [0.18, 0.12, 0.2, 0.4, 0.1]
        )


@pytest.mark.parametrize(
    ("targets", "message"),
    [
        (
            [["year", *ROLES], *([year, *row] for year in (2020, 2021) for row in LONG)],
            '--margins-where "year == 2020"',
        ),
        ([[*ROLES[:2], "count", "percent"], ["sex", "F", 1, 2]], "several columns of targets"),
        ([ROLES, ["sex", "F", "71.4%"], ["sex", "M", "128.6%"]], "200%"),
        ([ROLES, ["sex", "F", 0.714], ["sex", "M", 1.286]], "200%"),
        ([["town", "F", "M"], ["x", 1, 2], ["y", 3, 4]], "--by"),
        ([["F", "M", "Total"], [600, 400, 5000]], "their 'Total' is 5,000"),
        ([ROLES, *LONG, ["Total", None, 5000]], "do not add up to"),
        ([["y", "mean", "4O"], *LONG], "has '4O'"),
        ([["0-4", "5+"], [1, 2]], "could be a level of"),
        ([["F", "M", "X", "a", "b"], [1, 2, 3, 4, 2]], "'X' is no level"),
    ],
)
def test_targets_with_two_readings_are_refused(targets, message, command):
    done = raked(command, save("s.csv", [HEADER, *ROWS]), save("m.csv", targets))
    assert done.exit_code == 2 and message in done.stderr


def test_some_of_the_targets_can_be_chosen(command):
    rows = [[year, variable, level, n, 1] for year in (2020, 2021) for variable, level, n in LONG]
    save("m.csv", [["year", "variable", "level", "count", "percent"], *rows])
    options = "--margins-where", "year == 2021", "--margins-column", "count"
    assert shares(
        raked(command, save("s.csv", [HEADER, *ROWS]), "m.csv", *options)
    ) == pytest.approx(WANTED.solution.p)


def test_the_first_visible_sheet_with_the_columns(command):
    about = [["Notes"], ["Wave 3", "final", "do not edit"], ["Do not edit"]]
    save_workbook(
        "s.xlsx",
        hidden=[HEADER, *ROWS[:4]],
        about=about,
        targets=[ROLES, *LONG],
        data=[HEADER, *ROWS],
    )
    book = openpyxl.load_workbook("s.xlsx")
    book.create_chartsheet("chart", 0).add_chart(openpyxl.chart.BarChart())
    book.save("s.xlsx")
    done = raked(command, "s.xlsx", "s.xlsx")
    assert shares(done) == pytest.approx(WANTED.solution.p) and "sheet 'data'" in done.stderr
    assert len(maxent.read_table("s.xlsx", sheet="hidden")) == 4
    assert (
        "no worksheet 'chart'" in command("solve", "--table", "s.xlsx", "--sheet", "chart").stderr
    )


@pytest.mark.parametrize(
    ("encoding", "town"), [("cp1250", "Łódź"), ("shift_jis", "東京、"), ("utf-16-le", "Łódź")]
)
def test_another_encoding(encoding, town, command):
    Path("s.csv").write_bytes(f"town,y\n{town},1\nParis,3\n".encode(encoding))
    words = "solve", "--table", "s.csv", "E[y] == 2", "--out", "o.csv"
    assert "--encoding" in command(*words).stderr
    assert "Note" not in command(*words, "--encoding", encoding).stderr
    assert load("o.csv")["town"] == [town, "Paris"]


@pytest.mark.parametrize("kind", ["csv", "tsv"])
@pytest.mark.parametrize(
    "cell", ["a;b;c\nd;e;f\n" * 30, 'x, "y";\n' * 30_000], ids=["lines", "long"]
)
def test_quoted_cells_of_any_length(kind, cell, tmp_path):
    path = save(tmp_path / f"s.{kind}", [["n", "text"], [1, cell], [2, "plain"], [3, cell]])
    assert maxent.read_table(path).to_dict("list") == {
        "n": [1, 2, 3],
        "text": [cell.strip(), "plain", cell.strip()],
    }


def test_na_among_clusters_has_two_readings(command):
    save("s.csv", [["town", "y"], ["p", 1], ["q", 2], ["NA", 4], ["NA", 9]])
    words = "rake", "s.csv", "--cluster", "town", "--mean", "y", "--json"
    assert "--na missing or --na label" in command(*words).stderr
    assert "missing or infinite in 2" in command(*words, "--na", "missing").stderr
    assert (
        json.loads(command(*words, "--na", "label").stdout)["estimates"]["mean of y"]["value"] == 4
    )


@pytest.mark.parametrize("columns", [["Mkt-RF", "RF"], ["Mkt-RF", "Mkt", "RF"]])
def test_a_name_with_a_hyphen_is_never_taken_for_a_subtraction(columns, command):
    frame = pd.DataFrame([[1, 2, 3], [-1, 5, 1]]).iloc[:, : len(columns)].set_axis(columns, axis=1)
    frame.to_csv("t.csv", index=False)
    assert "`Mkt-RF`" in command("solve", "--table", "t.csv", "E[Mkt-RF] == 0").stderr
    with pytest.raises(maxent.ProblemError, match="`Mkt-RF`"):
        maxent.solve(frame, "E[Mkt-RF] == 0")


def test_read_table_makes_numbers_only_of_what_loses_nothing(tmp_path):
    rows = [
        ["n", "x", "code", "long", "where"],
        [1, "1,234.5", "250.1", "9007199254740993", "NA"],
        [2, "NA", "250.10", "1", "EU"],
        [],
        ["Source: none"],
    ]
    with pytest.warns(UserWarning, match="footer"):
        table = maxent.read_table(save(tmp_path / "t.csv", rows))
    assert [dtype.kind for dtype in table.dtypes] == list("ifOOO") and table.x[0] == 1234.5
    assert table.iloc[:, 2:].to_numpy().tolist() == [
        ["250.1", "9007199254740993", "NA"],
        ["250.10", "1", "EU"],
    ]


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("from,y\n" + "Source: a panel,1\n" * 5, 5),
        ("remark,sex\nfine,F\nlate,M\nNote: very late,M\n", 3),
        ('a\tb\n1\tx\n2\t"\n3\t"\n4\ty\n', 4),
        ("NA\n2\n6\n", 3),
        ("loss,y\nPartial,1\nTotal,7\nPartial,2\nTotal,9\n", 4),
    ],
)
def test_rows_of_data_are_not_taken_for_something_else(text, rows, tmp_path):
    (tmp_path / "t.csv").write_text(text)
    assert len(maxent.read_table(tmp_path / "t.csv")) == rows


def test_spaces_could_part_columns_or_thousands(tmp_path):
    (path := tmp_path / "t.txt").write_text("id x\n1 234\n2 345\n")
    with pytest.raises(maxent.ProblemError, match="--separator space"):
        maxent.read_table(path)
    path.write_text(" id    x\n  1  234\n 20    5\n")
    assert maxent.read_table(path, separator="space").to_dict("list") == {
        "id": [1, 20],
        "x": [234, 5],
    }


def test_a_column_of_totals_turns_shares_into_counts(command):
    save("m.csv", [["F", "M", "Total"], ["60%", "40%", 5000]])
    assert "a total of 5,000" in raked(command, save("s.csv", [HEADER, *ROWS]), "m.csv").stdout


def test_blanks_repeat_the_row_above_in_the_file_and_not_among_those_chosen(command):
    rows = [
        [v if (year, at % 2) == (2020, 0) else None, k, n, year]
        for at, (v, k, n) in enumerate(LONG)
        for year in (2020, 2021)
    ]
    save("m.csv", [[*ROLES, "year"], *rows, ["age", "mean", 46, 2019]])
    done = raked(
        command, save("s.csv", [HEADER, *ROWS]), "m.csv", "--margins-where", "year == 2021"
    )
    assert shares(done) == pytest.approx(WANTED.solution.p)


def test_codes_that_differ_by_a_last_zero_do_not_share_a_target():
    with pytest.raises(maxent.ProblemError, match=r"no target: '1\.10'"):
        maxent.rake(pd.DataFrame({"code": ["1.1", "1.10", "2"]}), {"code": {"1.1": 5, "2": 5}})


@pytest.mark.parametrize("code", ["00123", "12345678901234567890"])
def test_a_code_compared_with_a_number_is_not_simply_absent(code, command):
    done = command(
        "solve", "--table", save("s.csv", [["id"], [code], ["007"]]), f"P[id == {int(code)}] == 0.3"
    )
    assert done.exit_code == 2 and f"Did you mean '{code}'" in done.stderr
