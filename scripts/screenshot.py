"""Takes the README's picture of the web page from a running server: screenshot.py URL OUT.png [light|dark]"""

import shutil
import sys

from playwright.sync_api import sync_playwright

# An edit, so that the copying drafter has long runs and the others have new text to guess.
PROMPT = """Add type hints and a one-line docstring. Then explain it in two sentences.

def count_words(text):
    counts = {}
    for word in text.lower().split():
        counts[word] = counts.get(word, 0) + 1
    return counts"""
WIDTH, HEIGHT, MAX_HEIGHT = 1280, 800, 1100
PATIENCE_MS = 600_000

# Painting or polling during the reply would take a core from a server on this machine, and lower the figures shown.
SEND_UNSEEN = """async () => {
  const { requestAnimationFrame } = window;
  window.requestAnimationFrame = () => 1;
  const turns = document.querySelector("#turns");
  document.querySelector("#composer").requestSubmit();
  await new Promise((done) => new MutationObserver(done).observe(turns, { childList: true }));
  document.activeElement.blur();
  const reply = document.querySelector(".reply");
  reply.hidden = true;
  await new Promise((done) => new MutationObserver(done).observe(reply, { attributeFilter: ["aria-busy"] }));
  reply.hidden = false;
  window.requestAnimationFrame = requestAnimationFrame;
}"""

# Of the trees that fit on the screen, shows one with both a long accepted path and some branches.
SHOW_BEST_TREE = """() => {
  const [panel, slider] = ["panel", "pass"].map((id) => document.getElementById(id));
  const count = (selector) => panel.querySelectorAll(selector).length;
  const show = (number) => {
    slider.value = number;
    slider.dispatchEvent(new Event("input"));
    const fits = panel.scrollHeight <= panel.clientHeight;
    return fits * Math.min(count(".node.accepted"), 6) * (1 + Math.min(count(".edge.branch"), 6));
  };
  const merits = Array.from({ length: slider.max }, (_, i) => show(i + 1));
  show(1 + merits.indexOf(Math.max(...merits)));
}"""


def main(url: str, out: str, theme: str = "light") -> None:
    chromium = shutil.which("chromium") or sys.exit("chromium is not on the PATH")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as browser:
        page = browser.new_page(viewport={"width": WIDTH, "height": HEIGHT}, device_scale_factor=1.5)
        page.emulate_media(color_scheme="dark" if theme == "dark" else "light", reduced_motion="reduce")
        page.set_default_timeout(PATIENCE_MS)
        page.goto(url)
        page.wait_for_selector("#status[data-state=ready]")
        page.click("#open-settings")
        page.fill("#temperature", "0")
        page.keyboard.press("Enter")
        page.check("#colours")
        page.fill("#message", PROMPT)
        page.evaluate(SEND_UNSEEN)
        if page.locator(".error").count():
            sys.exit(page.inner_text(".error p"))
        overflow = page.locator("#scroller").evaluate("scroller => scroller.scrollHeight - scroller.clientHeight")
        page.set_viewport_size({"width": WIDTH, "height": min(HEIGHT + overflow, MAX_HEIGHT)})
        page.evaluate(SHOW_BEST_TREE)
        page.screenshot(path=out)


if __name__ == "__main__":
    if len(sys.argv) not in (3, 4):
        sys.exit(__doc__)
    main(*sys.argv[1:])
