import subprocess
import sys

import pytest

from tests.browser.measuring import NARROW, WIDE, faults_at, in_firefox
from tests.manual import ROOT

NAMES = [f"{path.stem}.html" for path in sorted(ROOT.glob("docs/*.md"))]


@pytest.fixture(scope="module")
def site(chromium, tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    subprocess.run([sys.executable, "-m", "sphinx", "-qW", ROOT / "docs", folder], check=True)
    return folder


def test_no_table_or_formula_is_cut_off(site, page):
    faults, tables = {}, 0
    for name in NAMES:
        page.goto((site / name).as_uri())
        faults[name], tables = (
            faults_at(page, WIDE, 1024, NARROW),
            tables + page.locator("table").count(),
        )
    assert {name: own for name, own in faults.items() if own} == {} and tables > 50


def test_mathematics_is_typeset_in_both_browsers(site, page, firefox):
    page.goto((site / "mathematics.html").as_uri())
    assert page.locator("mfrac").count() and "$" not in page.locator("article").inner_text()
    (found,) = in_firefox(firefox, site, ["mathematics.html"]).values()
    assert found == {"formulas": page.locator("math").count(), "faults": []}


@pytest.mark.parametrize(
    ("query", "title"),
    [
        ("sex:region", "Commands and files"),
        ("status: local", "Verdicts"),
        ("jackknife:", "Weight a survey"),
    ],
)
def test_a_search_with_a_colon_finds_its_page(site, page, query, title):
    page.goto((site / "index.html").as_uri())
    page.get_by_placeholder("Search").fill(query)
    page.keyboard.press("Enter")
    page.get_by_text("Search finished").wait_for()
    assert page.locator("#search-results a", has_text=title).count()


def test_the_gallery_shows_every_worked_problem(site, page):
    page.goto((site / "gallery.html").as_uri())
    assert page.locator(".gallery img").count() == len(list(ROOT.glob("problems/*.toml")))
