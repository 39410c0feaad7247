import base64
import io
import re
import socket
import subprocess
import sys
import time

import numpy as np
import pytest
from matplotlib.colors import to_rgb
from matplotlib.image import imread
from scipy import ndimage

from maxent.report.plots.style import ANSWER
from tests.browser.measuring import NARROW, WIDE, faults_at

PATIENCE = 60  # seconds


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


@pytest.fixture
def lesson(page, tmp_path):
    """Opens one by the students' command. At the end, it must still fit and have no error."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    servers = []

    def is_listening():
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    def start(number):
        words = ["lesson", str(number), "--no-browser", "--port", str(port)]
        servers.append(subprocess.Popen([sys.executable, "-m", "maxent", *words], cwd=tmp_path))
        eventually(is_listening)
        page.set_default_timeout(PATIENCE * 1000)
        page.goto(f"http://127.0.0.1:{port}")
        page.get_by_placeholder("your answer").first.wait_for()
        assert faults_at(page, WIDE, NARROW) == []

    yield start
    try:
        assert faults_at(page, WIDE, NARROW) == []
        assert not re.search("internal error|Traceback|Ancestor", page.locator("body").inner_text())
    finally:
        for server in servers:
            server.terminate()
            server.wait(PATIENCE)


def slide(page, at, key, times=1):
    for _ in range(times):
        page.get_by_role("slider").nth(at).press(key)


def says(page, text):
    page.get_by_text(text).filter(visible=True).first.wait_for()


def picture(page, at):
    """Counted down the page, which is not the order of the shadow trees that hold them."""
    placed = "images => images.map(image => [image.getBoundingClientRect().top, image.src])"
    _, source = sorted(page.locator("img[src^='data:image/png']").evaluate_all(placed))[at]
    return imread(io.BytesIO(base64.b64decode(source.partition(",")[2])))[..., :3]


def blue(image):
    return abs(image - to_rgb(ANSWER)).max(axis=2) < 0.1


def dots(image):
    """Their centres, as shares of the picture. Those in the legend are among them."""
    labels, count = ndimage.label(ndimage.binary_dilation(blue(image), iterations=2))
    return np.array(ndimage.center_of_mass(labels > 0, labels, range(1, count + 1))) / labels.shape


def on_one_line(centres):
    """The most of them that lie on a line, evenly spaced, from the first to the last."""
    shares = np.linspace(0, 1, 6)[:, None]
    pairs = ((a, b) for a in centres for b in centres if b[1] - a[1] > 0.6)
    misses = (np.linalg.norm((a + shares * (b - a))[:, None] - centres, axis=2) for a, b in pairs)
    return max((int((own.min(axis=1) < 0.01).sum()) for own in misses), default=0)


def test_lesson_1_says_why_the_last_digit_differs(lesson, page):
    lesson(1)
    slide(page, 0, "Home")
    says(page, "gets 0.50000")
    assert "accurate to about five digits" in page.locator("body").inner_text()


def test_lesson_2_keeps_six_dots_on_its_line_and_reads_what_is_typed(lesson, page):
    lesson(2)
    for key, times, dual in (
        ("ArrowLeft", 10, "0.000"),
        ("Home", 1, "2.398"),
        ("End", 1, "-2.398"),
    ):
        before = picture(page, 1)
        slide(page, 0, key, times)
        says(page, f"dual is {dual}")
        eventually(lambda old=before: not np.array_equal(picture(page, 1), old))
        eventually(lambda: on_one_line(dots(picture(page, 1))) == 6)
        if dual == "0.000":  # flat, and not noise that is magnified
            eventually(
                lambda: np.bincount((dots(picture(page, 1))[:, 0] * 50).astype(int)).max() >= 6
            )
    box, verdict = page.get_by_placeholder("your answer").nth(2), page.locator(".verdict").nth(2)
    box.press_sequentially("log(4)", delay=300)  # slowly, so that it is marked between the keys
    eventually(lambda: verdict.inner_text() == "Right.")
    assert box.input_value() == "log(4)"
    box.press("Backspace")
    eventually(lambda: verdict.inner_text().startswith("That cannot be read yet."))
    box.fill("")
    eventually(lambda: verdict.inner_text() == "")


def test_lesson_3_moves_the_bell_on_fixed_axes(lesson, page):
    lesson(3)

    def peak():
        own = blue(picture(page, 0))
        lower = own[len(own) // 5 :]  # below the legend
        return np.argwhere(lower)[0] / own.shape

    start = peak()
    slide(page, 0, "Home")
    eventually(lambda: peak()[1] < start[1] - 0.1)
    slide(page, 1, "End")
    eventually(lambda: peak()[0] > start[0] + 0.1)


def test_lesson_4_has_tables_that_can_be_read(lesson, page):
    lesson(4)
    slide(page, 0, "Home")
    says(page, "the die's own is -2.0")
    assert page.locator("table").count() == 2


def test_lesson_5_draws_the_separating_line_and_takes_a_fraction(lesson, page):
    lesson(5)
    page.get_by_text("The solver's report").click()
    says(page, "Certificate passed")
    assert page.locator("table").filter(visible=True).count() == 3
    assert faults_at(page, WIDE) == []

    def dashes():
        image = picture(page, 0)
        height, width, _ = image.shape
        return ndimage.label(image[: height * 3 // 4, width // 2 :].max(axis=2) < 0.3)[1]

    assert dashes() == 1  # the star at the answer
    slide(page, 1, "Home")
    says(page, "No distribution meets both bounds")
    assert dashes() > 10
    page.get_by_placeholder("your answer").nth(1).fill("1/5")
    eventually(lambda: page.locator(".verdict").nth(1).inner_text() == "Right.")


def test_lesson_6_gets_one_model_both_ways(lesson, page):
    lesson(6)
    slide(page, 0, "End")
    says(page, "η₁ = 0.000")
    slide(page, 2, "Home")
    says(page, "180 rows")
    for row in page.locator("tbody tr").all():
        _, climbed, matched = row.locator("td").all_inner_texts()
        assert climbed == matched


def test_lesson_7_needs_a_coupling_only_for_a_surprise(lesson, page):
    lesson(7)
    slide(page, 0, "Home")
    says(page, "couplings are all -1.8318")
    slide(page, 1, "ArrowLeft", 5)
    says(page, "the coupling 0.000")
