import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import maxent

MAXENT = [sys.executable, "-m", "maxent"]
DIE = ["solve", "--integers", "1", "6"]
on_linux = pytest.mark.skipif(
    sys.platform != "linux", reason="It needs /dev/full, signals and ptys."
)


def test_json_has_the_solutions_names(command):
    record = json.loads(command(*DIE, "E[x] == 4.5", "P[x == 1] == 0", "--json").stdout)
    solution = maxent.solve(range(1, 7), ["E[x] == 4.5", "P[x == 1] == 0"])
    assert (record["status"], record["method"], record["eta"][1]) == ("boundary", "cvxpy", "-inf")
    assert record["certificate"]["passed"] is True
    for name in ("p", "entropy", "kl", "ess", "log_partition"):
        assert_allclose(record[name], getattr(solution, name))


@pytest.mark.parametrize(
    ("words", "code", "status"),
    [
        (["solve", "--values", "-1,0,5", "E[x] == 1"], 0, "optimal"),
        ([*DIE, "E[y] == 1"], 2, "bad_input"),
        (["solve", "missing.toml"], 2, "bad_input"),
        (["solve", "E[x] == 1"], 2, "bad_input"),
        ([*DIE, "E[x] == 7"], 3, "infeasible"),
        (["solve", "--interval", "-inf", "inf", "E[x] == 1"], 3, "unbounded"),
        (["solve", "--interval", "1", "inf", "E[log(x)] == 99"], 4, "not_converged"),
    ],
)
def test_exit_codes(words, code, status, command):
    result = command(*words, "--json")
    assert (result.exit_code, json.loads(result.stdout)["status"]) == (code, status)
    assert bool(result.stderr) == bool(code)


def test_an_example_is_copied_solved_written_and_explained(command):
    assert "brandeis_die" in command("examples").stdout
    assert [command("examples", "brandeis_die").exit_code for _ in range(2)] == [0, 2]
    assert (
        "0.371049"
        in command("solve", "brandeis_die.toml", "--out", "p.csv", "--plot", "p.png").stdout
    )
    assert pd.read_csv("p.csv").prod(axis=1).sum() == pytest.approx(4.5)
    assert Path("p.png").read_bytes().startswith(b"\x89PNG")
    command("explain", "brandeis_die.toml", "--bits", "--markdown", "d.md")
    assert "2.32791$ bits" in Path("d.md").read_text(encoding="utf-8")


def test_table_commands_agree_with_the_library(command, survey):
    survey["treated"] = (survey["town"] < 4).map({True: "yes", False: "no"})
    survey.to_csv("s.csv", index=False)
    command(
        "solve",
        "--table",
        "s.csv",
        "--prior",
        "design",
        "P[region == 'NA'] == 0.5",
        "--out",
        "o.csv",
    )
    assert_allclose(
        pd.read_csv("o.csv")["p"],
        maxent.solve(survey, "P[region == 'NA'] == 0.5", prior="design").p,
    )
    result = command(
        "balance",
        "s.csv",
        "--treatment",
        "treated",
        "--covariates",
        "age,region",
        "--outcome",
        "spend",
        "--json",
    )
    wanted = maxent.balance(survey, "treated", ["age", "region"]).effect("spend")
    found = json.loads(result.stdout)["estimates"]["ATT on spend"]
    assert list(found.values())[:4] == pytest.approx([*wanted, *wanted.interval()])


def test_a_missing_extra_says_how_to_install_it(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    result = command(*DIE, "--out", "p.parquet")
    assert result.exit_code == 2 and 'pip install ".[parquet]"' in result.stderr


def test_control_characters_in_users_text_do_not_reach_the_terminal(command):
    Path("p.toml").write_text('title = "\\u001b[2Jhi"\nsupport = { values = [1] }')
    assert command("solve", "p.toml", "--method", "newton").stdout.startswith("?[2Jhi")


@on_linux
def test_a_closed_pipe_and_a_full_disk_give_no_traceback():
    words = [*MAXENT, *DIE, "--method", "newton"]
    reader, writer = os.pipe()
    os.close(reader)
    closed = subprocess.run(words, stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert closed.stderr == ""
    with open("/dev/full", "w") as full:
        done = subprocess.run(words, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (2, "Error: No space left on device.\n")


@on_linux
def test_ctrl_c_while_writing_shows_progress_and_leaves_no_file(tmp_path):
    import pty

    screen, terminal = pty.openpty()
    words = [*MAXENT, "solve", "--integers", "1", "900000", "E[x] == 5e4", "--out", "p.xlsx"]
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(words, cwd=tmp_path, stderr=terminal, env=environment) as process:
        shown = b""
        while b"Writing" not in shown:
            shown += os.read(screen, 4096)
        time.sleep(0.3)
        process.send_signal(signal.SIGINT)
        os.close(terminal)
        with open(screen, "rb", buffering=0) as rest, pytest.raises(OSError, match="Input/output"):  # noqa: PT012
            while True:
                shown += rest.read(4096)
    assert process.returncode == 130 and b"Traceback" not in shown
    assert not list(tmp_path.iterdir())


def test_a_lesson_goes_by_its_number_and_a_wrong_one_is_named(command):
    assert "marimo run 7_ising_chain.py" in command("examples", "7").output
    assert "Wrote normal.toml" in command("examples", "normal").output
    wrong = command("lesson", "logistics")
    assert wrong.exit_code == 2 and "Did you mean '6_logistic'?" in wrong.output


def test_a_lesson_refuses_a_port_that_is_taken(command):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        refused = command("lesson", "1", "--port", taken.getsockname()[1])
    assert refused.exit_code == 2 and "cannot be used" in refused.output
