"""Takes the README's picture of the web page from a running server: screenshot.py URL OUT.png [light|dark]"""

import shutil
import sys

from playwright.sync_api import Page, sync_playwright

# An edit, so that the copying drafter has long runs and the others have new text to guess.
PROMPT = """Add type hints and a docstring to this function, then say in one sentence what it does.

def merge(left, right):
    merged = []
    while left and right:
        smaller = left if left[0] <= right[0] else right
        merged.append(smaller.pop(0))
    return merged + left + right"""
PATIENCE_MS = 600_000

# Painting or polling during the reply would take a core from a server on this machine, and lower the figures shown.
SEND_UNSEEN = """async () => {
  const { requestAnimationFrame } = window;
  window.requestAnimationFrame = () => 1;
  document.querySelector("#composer").requestSubmit();
  document.activeElement.blur();
  const reply = document.querySelector(".reply");
  reply.hidden = true;
  await new Promise((done) => new MutationObserver(done).observe(reply, { attributeFilter: ["aria-busy"] }));
  reply.hidden = false;
  window.requestAnimationFrame = requestAnimationFrame;
}"""


def show_best_tree(page: Page) -> None:
    """Of the trees that fit on the screen, the one with the most of both an accepted path and branches."""
    slider = page.locator("#pass")
    if not slider.is_visible():
        sys.exit("nothing was drafted, so there is no tree to show")

    def merit(number: int) -> int:
        slider.fill(str(number))
        fits: bool = page.locator("#panel").evaluate("panel => panel.scrollHeight <= panel.clientHeight")
        accepted, branches = (page.locator(f"#tree {part}").count() for part in (".node.accepted", ".edge.branch"))
        return fits * accepted * (1 + branches)

    slider.fill(str(max(range(1, int(slider.input_value()) + 1), key=merit)))
    slider.blur()
    page.locator("#panel").evaluate("panel => panel.scrollTo(0, 0)")


def main(url: str, out: str, theme: str = "light") -> None:
    chromium = shutil.which("chromium") or sys.exit("chromium is not on the PATH")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as browser:
        page = browser.new_page(viewport={"width": 1280, "height": 860}, device_scale_factor=1.5)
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
        show_best_tree(page)
        page.screenshot(path=out)


if __name__ == "__main__":
    if len(sys.argv) not in (3, 4):
        sys.exit(__doc__)
    main(*sys.argv[1:])
