"""What is cut off or runs together on a page, measured in the browser."""

import json
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from queue import Queue

NARROW, WIDE = 390, 1280
FAULTS = """(root = document) => {
  const page = root.documentElement, view = root.defaultView, faults = [];
  const box = (element) => element.getBoundingClientRect();
  const ink = (element) => {
    const range = root.createRange();
    range.selectNodeContents(element);
    return range.getBoundingClientRect();
  };
  const note = (fault, element) => faults.push(`${fault}: ${element.textContent.slice(0, 80)}`);
  const within = (tree) => [...tree.querySelectorAll("*")].flatMap(
    (element) => [element, ...(element.shadowRoot ? within(element.shadowRoot) : [])]);
  const all = within(root);
  const shown = (selector) => all.filter((e) => e.matches(selector) && box(e).height);
  for (const element of shown("math:not(.katex math), .katex-html .base, table, article img")) {
    let right = page.clientWidth;
    for (let outer = element.parentElement; outer; outer = outer.parentElement) {
      if (view.getComputedStyle(outer).overflowX != "visible") {
        right = Math.min(right, box(outer).right);
      }
    }
    if (box(element).right > right + 1 || box(element).left < 0) note("cut off", element);
  }
  for (const cell of shown("td + td")) {
    const [left, right] = [ink(cell.previousElementSibling), ink(cell)];
    if (left.width && right.width && right.left - left.right < 6) note("runs together", cell);
  }
  for (const fraction of shown("mfrac:not(.katex mfrac)")) {
    const [above, below] = [...fraction.children].map(box);
    if (above.bottom > below.top + 1) note("not typeset", fraction);
  }
  for (const error of shown("merror, .katex-error")) note("not typeset", error);
  for (const image of root.images) if (!image.naturalWidth) faults.push(`missing: ${image.alt}`);
  if (page.scrollWidth > page.clientWidth + 1) faults.push("the page scrolls sideways");
  return faults;
}"""
PROBE = """<!doctype html><body><script>
const measure = %s;
onload = async () => {
  const found = {};
  for (const name of %s) {
    const frame = Object.assign(document.createElement("iframe"), { src: name, height: 800 });
    await new Promise((loaded) => { frame.onload = loaded; document.body.append(frame); });
    found[name] = { formulas: frame.contentDocument.querySelectorAll("math").length, faults: [] };
    for (const width of %s) {
      frame.width = width;
      frame.getBoundingClientRect();
      found[name].faults.push(...measure(frame.contentDocument));
    }
    frame.remove();
  }
  fetch("/", { method: "POST", body: JSON.stringify(found) });
};
</script>"""


def faults_at(page, *widths):
    found = []
    for width in widths:
        page.set_viewport_size({"width": width, "height": 900})
        found += [f"{fault}, at {width}" for fault in page.evaluate(f"() => ({FAULTS})()")]
    return found


def in_firefox(program, folder, names):
    """Playwright cannot drive a stock Firefox, so a page does the measuring and posts it back."""
    results = Queue()

    class Handler(SimpleHTTPRequestHandler):
        def do_POST(self):
            results.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    (folder / "probe.html").write_text(PROBE % (FAULTS, json.dumps(names), [NARROW, WIDE]))
    (profile := folder / "profile").mkdir()
    (profile / "user.js").write_text('user_pref("network.dns.disabled", true);')
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}/probe.html"
        with subprocess.Popen([program, "--headless", "--profile", profile, address]) as browser:
            try:
                return results.get(timeout=180)
            finally:
                browser.terminate()
                server.shutdown()
