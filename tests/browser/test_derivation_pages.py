import re

import pytest

from maxent.report.document import Picture
from tests.browser.measuring import NARROW, WIDE, faults_at, in_firefox
from tests.report.catalogue import CANCELLING, EVERY, WORKED


@pytest.mark.parametrize("name", EVERY)
def test_nothing_is_cut_off_on_a_phone_or_a_desktop(name, page):
    derivation = EVERY[name]().explain()
    page.set_content(derivation.html())
    assert faults_at(page, NARROW, WIDE) == []
    assert page.locator("math").count() > 1 and page.locator("script, link").count() == 0
    assert page.locator("h1").inner_text() == derivation.title
    assert page.locator("img").count() > 1 or name not in WORKED or name == "normalisation_only"
    if name not in CANCELLING:
        assert not re.findall(r"\d\.\d{11,}", page.locator("body").inner_text())


def test_the_measure_sees_a_formula_that_cannot_wrap(page):
    page.set_content(WORKED["ising"]().explain().html() + "<style>span{white-space:nowrap}</style>")
    assert any(fault.startswith("cut off") for fault in faults_at(page, NARROW))


def shown(page, name, step):
    """The formulas and the pictures' captions of one step."""
    page.set_content(WORKED[name]().explain().html())
    own = page.locator(f"xpath=//h2[contains(., '{step}')]/following-sibling::*")
    return ["".join(text.split()).replace("\u2061", "") for text in own.all_text_contents()]


def test_the_ising_answer_is_written_out_and_its_couplings_are_drawn(page):
    _, formula, caption, *_ = shown(page, "ising", "The answer")
    assert formula == "p(x)=exp(0.5s1s2+0.5s2s3+0.5s3s4+0.5s4s5+0.5s5s1−4.08716)"
    assert caption.startswith("Whichvariablesinteract")


def test_a_coefficient_is_set_apart_from_an_indicator(page):
    assert "−0.358738⋅𝟏{x<0}" in shown(page, "boyd_7_2", "The answer")[1]


def test_a_table_that_is_cut_short_says_so(page):
    page.set_content(WORKED["ising_chain"]().explain().html())
    after = page.locator("div:has(> table) + p").all_inner_texts()
    assert page.locator("table").first.locator("tbody tr").count() == 6
    assert after[0] == "Those are the first 6 of the 99 constraints."
    assert after[1].startswith("Those are the first 6 of the 99 multipliers")


def test_the_formulas_are_typeset_and_whole_in_firefox(firefox, tmp_path):
    for at, problem in enumerate(EVERY.values()):
        derivation = problem().explain()
        derivation.parts = [part for part in derivation.parts if not isinstance(part, Picture)]
        (tmp_path / f"{at}.html").write_text(derivation.html(), encoding="utf-8")
    found = in_firefox(firefox, tmp_path, [f"{at}.html" for at in range(len(EVERY))])
    by_name = dict(zip(EVERY, found.values(), strict=True))
    assert {name: own["faults"] for name, own in by_name.items() if own["faults"]} == {}
    assert all(own["formulas"] > 1 for own in by_name.values())
