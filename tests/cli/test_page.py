"""The web page, in headless Chromium."""

import base64
import contextlib
import io
import json
import random
import re
import shutil
import subprocess
import sys

import pytest
from conftest import HUNCH, ROOT, serve
from embedders import tiny_embedder
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from seers import tiny_seer
from servers import ScriptedServer, wait_until

PATIENCE_MS = 120_000  # only a broken page takes them
PHONE = {"viewport": {"width": 320, "height": 640}, "is_mobile": True, "has_touch": True}
TEMPLATE = (
    "{% for m in messages %}[{{ m.role }}]"
    "{% if m.reasoning_content %}<think>{{ m.reasoning_content }}</think>{% endif %}{{ m.content }}\n"
    "{% endfor %}{% if add_generation_prompt %}[assistant]{% endif %}"
)
DRAFTERS = ["suffix", "prediction", "ngram", "recycle", "model", "grammar", "oracle"]
GUESSES = [piece for name in DRAFTERS for piece in (("w", name), (f"ord{name} ", name), "and ")]
SAMPLER = (
    "# Title\nSome `code` and [a link](https://example.invalid).\n> A quote\n\n"
    f"```sh\n{'wide ' * 60}\n```\n{'|a wide table' * 12}|\n{'|-' * 12}|\n\n{'unbroken' * 30}\n"
)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as browser:
        yield browser


@contextlib.contextmanager
def visit(browser, server, **options):
    """Fails if the page throws, breaks its own policy, or asks another origin for anything."""
    faults = []
    with browser.new_context(**options) as context:
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("console", lambda message: re.search("Policy|Trusted", message.text) and faults.append(message.text))
        own = (f"{server.url}/", f"blob:{server.url}/")
        page.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
        page.goto(server.url)
        yield page
    assert not faults


@pytest.fixture
def server(scripted):
    return scripted(template=TEMPLATE, context=2000)


@pytest.fixture
def page(browser, server):
    with visit(browser, server) as page:
        yield page


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def last_reply(page):
    return page.get_by_role("article", name="Reply").last


def last_text(page):
    return last_reply(page).locator("> .markdown")


def send(page, text):
    page.get_by_label("Message", exact=True).fill(text)
    button(page, "Send").click()


def finished(page):
    expect(last_reply(page)).to_have_attribute("aria-busy", "false")
    return last_text(page)


def ask(page, text):
    send(page, text)
    return finished(page)


def test_files_come_with_a_strict_policy(scripted):
    server = scripted(api_keys=["secret"])
    for file in (ROOT / "src/server/page/web").iterdir():
        response = server.request("/" if file.name == "index.html" else f"/page/{file.name}")
        assert (response.status, response.text) == (200, file.read_text(encoding="utf-8"))
        policy = response.headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
        assert "; img-src 'self' blob:; connect-src 'self';" in policy
        assert response.headers["X-Content-Type-Options"] == "nosniff"
    for path in ("/page/", "/page/index.html", "/page/../page.cc", "/main.js"):
        assert server.request(path, headers={"Authorization": "Bearer secret"}).status == 404


def test_a_real_model_replies_as_it_does_through_the_api(browser, smol_server):
    prompt = "Repeat this sentence exactly: The quick brown fox jumps over the lazy dog."
    body = {"messages": [{"role": "user", "content": prompt}], "temperature": 0}
    expected = smol_server.json("/v1/chat/completions", body)["choices"][0]["message"]["content"]
    with visit(browser, smol_server, permissions=["clipboard-read", "clipboard-write"]) as page:
        expect(page.locator("#status")).to_have_text(smol_server.json("/v1/models")["data"][0]["id"])
        button(page, "Settings").click()
        page.get_by_label("Temperature").fill("0")
        button(page, "Done").click()
        ask(page, prompt)
        button(page, "Copy reply").click()
        expect(page.locator("#announcement")).to_have_text("Copied")
        assert page.evaluate("navigator.clipboard.readText()") == expected
        expect(page.locator("#rate")).to_have_text(re.compile(r"^\d+\.\d$"))


def test_the_screenshot_script_takes_a_picture(browser, server, tmp_path):
    server.script(*GUESSES)
    subprocess.run([sys.executable, ROOT / "scripts/screenshot.py", server.url, tmp_path / "page.png"], check=True)
    assert (tmp_path / "page.png").read_bytes().startswith(b"\x89PNG")


# Renders a text in pieces of a size, and gives its elements without their attributes and without the spans of lines.
RENDER = """async ([text, size, finishes]) => {
  const { Markdown } = await import("./page/markdown.js");
  const markdown = new Markdown();
  for (let i = 0; i < text.length; i += size) {
    markdown.append(text.slice(i, i + size), i % 3 ? "suffix" : "");
    markdown.draw();
  }
  if (finishes) markdown.finish();
  const outline = (node) => {
    if (!node.localName) return node.data;
    const inside = [...node.childNodes].map(outline).join("");
    if (["span", "div", "figure", "thead", "tbody", "button", "svg", "use"].includes(node.localName)) return inside;
    const detail = node.getAttribute("href") ?? node.getAttribute("start") ?? node.className.replace("left", "");
    return `${node.localName}${detail && `=${detail}`}{${inside}}`;
  };
  return outline(markdown.element);
}"""

MARKDOWN = {
    "one\r\ntwo\n\nthree": "p{onebr{}two}p{three}",
    "# A\n### *B*\n#tag\n\nC\n===": "h2{A}h4{em{B}}p{#tag}h2{C}",
    "**a *b* c** ***d*** ~~e~~ _f_": "p{strong{a em{b} c} em{strong{d}} del{e} em{f}}",
    "**Note:**text, *a **b***": "p{strong{Note:}text, em{a strong{b}}}",
    "snake_case_name, __init__, 2*3*4, a * b, **open": "p{snake_case_name, __init__, 2*3*4, a * b, **open}",
    r"\*a\* \(x_1\) C:\dir": r"p{*a* \(x_1\) C:\dir}",
    "`*a*` `` ` `` `open": "p{code{*a*} code{`} `open}",
    '[*a*](https://a.invalid/b_(c) "t") [1]': "p{a=https://a.invalid/b_(c){em{a}} [1]}",
    "(https://a.invalid/b_c_d). <http://e.invalid>": (
        "p{(a=https://a.invalid/b_c_d{https://a.invalid/b_c_d}). a=http://e.invalid/{http://e.invalid}}"
    ),
    "![cat](https://a.invalid/c.png)": "p{a=https://a.invalid/c.png{cat}}",
    "- a\n  - b\n\n    c\n- d\n\ne": "ul{li{p{a}ul{li{p{b}p{c}}}}li{p{d}}}p{e}",
    "3. a\n  * b\n\n4. c": "ol=3{li{p{a}ul{li{p{b}}}}li{p{c}}}",
    "> a\n> > b\n> - c\n\n- - -": "blockquote{p{a}blockquote{p{b}}ul{li{p{c}}}}hr{}",
    "````md\n```\n\n# *a*\n````\nb": "figcaption{md}pre{code{```\n\n# *a*\n}}p{b}",
    "1. a\n   ```\n   b\nc\n   ```\n2. d": "ol=1{li{p{a}figcaption{}pre{code{b\nc\n}}}li{p{d}}}",
    "```\nnever closed": "figcaption{}pre{code{never closed\n}}",
    "a\n\n    b\n\n      c\n\nd": "p{a}figcaption{}pre{code{b\n\n  c\n}}p{d}",
    "a\n|b|c|\n|:-:|-:|\n|`d`|e\\|f|\n||g|\nh": (
        "p{a}table{tr{th=center{b}th=right{c}}tr{td=center{code{d}}td=right{e|f}}tr{td=center{}td=right{g}}}p{h}"
    ),
}


def test_markdown_is_the_same_however_it_arrives(page):
    for text, outline in MARKDOWN.items():
        for size in (1, 4, len(text)):
            assert page.evaluate(RENDER, [text, size, True]) == outline, text
    assert page.evaluate(RENDER, ["- a **bold `wor", 1, False]) == "ul{li{p{a strong{bold code{wor}}}}}"
    assert page.evaluate(RENDER, ["ab " * 1000, 7, False]) == f"p{{{'ab ' * 1000}}}"


def test_markdown_is_linear_and_shallow_for_any_text(page):
    measure = """async ([unit, count]) => {
      const { Markdown } = await import("./page/markdown.js");
      const { Line } = await import("./page/line.js");
      const { paint } = Line.prototype;
      let painted = 0;
      Line.prototype.paint = function (from, to = this.text.length) {
        painted += to - from;
        return paint.call(this, from, to);
      };
      const markdown = new Markdown();
      for (let i = 0; i < 40; i++) {
        markdown.append(unit.repeat(count / 40), "");
        markdown.draw();
      }
      markdown.finish();
      Line.prototype.paint = paint;
      const depth = (element) => [...element.children].reduce((most, child) => Math.max(most, 1 + depth(child)), 0);
      return [painted / (unit.length * count), depth(markdown.element)];
    }"""
    for unit in ["word ", "*a ", "*a _b c_ ", "[", "[a](", "`a``", "> ", "- ", "http://[", "a|b\n-|-\n", "line\n"]:
        passes, depth = page.evaluate(measure, [unit, 20_000 // len(unit) // 40 * 40])
        assert passes < 10 and depth < 50, unit  # parsing it all for each piece would make 20 passes


def test_hostile_output_stays_text(page, server):
    attacks = [
        "<script>window.ran = 1</script>",
        '<img src="/nowhere" onerror="window.ran = 1">',
        "<style>body { display: none }</style> &lt;b&gt;",
        "[a](javascript:window.ran=1) [b](JaVaScRiPt:window.ran=1) [c](data:text/html,x) [d](/slots) [e](//f.invalid)",
    ]
    image = '![secret](https://g.invalid/"onfocus="window.ran=1)'
    server.script(*[(f"{attack}\n", '"><i>') for attack in attacks], image, "\n```<b>x\n</code><hr>")
    text = ask(page, attacks[1])
    assert text.locator("p").inner_text().split("\n") == [*attacks, "secret"]
    expect(page.get_by_role("article", name="Your message")).to_have_text(attacks[1])
    expect(page.locator("#legend .name")).to_have_text('"><i>')
    expect(page.locator("#turns, #panel").locator("script, img, style, b, i, hr")).to_have_count(0)
    expect(text.get_by_role("link")).to_have_attribute("href", "https://g.invalid/%22onfocus=%22window.ran=1")
    expect(text.get_by_role("link")).to_have_attribute("rel", "noopener noreferrer")
    assert page.evaluate("window.ran") is None


def test_stop_keeps_the_text_and_cancels_the_request(page, server):
    server.script("One ", "two ", "three", hold_at=2)
    send(page, "Count")
    expect(last_text(page)).to_have_text("One two")
    expect(last_reply(page)).to_contain_text("tok/s")
    button(page, "Stop").click()
    expect(last_reply(page)).to_contain_text("Stopped.")
    assert wait_until(lambda: server.seen().get("finish_reason")) == "cancelled"
    server.script("three")
    ask(page, "Go on")
    assert server.seen()["prompt"].endswith("[user]Count\n[assistant]One two \n[user]Go on\n[assistant]")


def test_regenerate_edit_and_new_chat(page, server):
    for prompt, reply in [("A", "first"), ("B", "second")]:
        server.script(reply)
        ask(page, prompt)
    server.script("third")
    button(page, "Regenerate").click()
    expect(page.locator(".reply > .markdown")).to_have_text(["first", "third"])
    assert server.seen()["prompt"].endswith("[user]A\n[assistant]first\n[user]B\n[assistant]")

    server.script("fourth")
    button(page, "Edit message").first.click()
    page.get_by_label("Edit your message").fill("C")
    button(page, "Save and send").click()
    expect(page.locator(".reply > .markdown")).to_have_text(["fourth"])
    assert server.seen()["prompt"].endswith("[user]C\n[assistant]") and "first" not in server.seen()["prompt"]

    button(page, "New chat").click()
    expect(page.get_by_role("article")).to_have_count(0)
    button(page, "Bring back the last chat").click()
    expect(last_text(page)).to_have_text("fourth")


def test_settings_and_the_chat_survive_a_reload(page, server):
    button(page, "Settings").click()
    page.get_by_label("System prompt").fill("Be brief.")
    page.get_by_label("Temperature").fill("0.25")
    page.get_by_role("switch", name="Speculate").uncheck()
    button(page, "Done").click()
    server.script("**Half**", " of it", hold_at=1)
    send(page, "A")
    expect(last_text(page)).to_have_text("Half")
    page.reload()
    expect(last_text(page).locator("strong")).to_have_text("Half")
    expect(last_reply(page)).to_contain_text("Stopped.")

    server.script("Yes")
    ask(page, "B")
    seen = server.seen()
    assert seen["prompt"].endswith("[system]Be brief.\n[user]A\n[assistant]**Half**\n[user]B\n[assistant]")
    assert (seen["temperature"], seen["speculate"]) == (0.25, False)

    page.evaluate("""localStorage["hunch.chat"] = '[{"prompt": 1}]'; localStorage["hunch.settings"] = "{" """)
    page.reload()
    expect(ask(page, "C")).to_have_text("Yes")


def test_reasoning_is_open_until_the_answer_starts(page, server):
    server.script("<think>", "Let me see.", "</think>", "Four.", hold_at=2)
    send(page, "2 + 2?")
    thoughts = page.locator("#turns").get_by_text("Let me see.")
    expect(thoughts).to_be_visible()
    server.release()
    expect(finished(page)).to_have_text("Four.")
    expect(thoughts).to_be_hidden()
    page.get_by_text("Reasoning").click()
    expect(thoughts).to_be_visible()


def background(locator):
    return locator.evaluate("element => getComputedStyle(element).backgroundColor")


def test_drafts_are_coloured_counted_and_drawn_live(page, server):
    chain = [(letter, "suffix") for letter in "abcdefghijklmnopqrstuvwxyz"]
    server.script(*GUESSES, *chain, "!", hold_at=len(GUESSES))
    send(page, "Guess")
    expect(last_text(page)).to_contain_text("wordoracle and")
    expect(page.locator("#legend .name")).to_have_count(len(DRAFTERS))
    expect(page.locator("#speedup")).to_have_text("3.00×")
    expect(page.locator("#rate")).to_have_text("300.0")
    expect(page.locator("#legend li", has_text="ngram")).to_contain_text("2 of 3")

    words = [last_text(page).locator(f"[data-drafter={name}]") for name in DRAFTERS]
    assert len({background(word) for word in words}) == 1
    page.get_by_role("switch", name="Colour tokens").check()
    keys = [background(page.locator(f"#legend [data-drafter={name}] .name")) for name in DRAFTERS]
    assert [background(word) for word in words] == keys and len(set(keys)) == len(DRAFTERS)

    server.release()
    finished(page)
    expect(page.locator("#tree .node.accepted text")).to_have_text([letter for letter, _ in chain])
    expect(page.locator("#tree .node.rejected text")).to_have_text(["?"])
    boxes = page.locator("#tree rect").evaluate_all("boxes => boxes.map(box => box.getBoundingClientRect().toJSON())")
    assert len({(box["x"], box["y"]) for box in boxes}) == len(chain) + 2
    assert max(box["right"] for box in boxes) <= page.viewport_size["width"]
    page.get_by_role("slider").press("Home")
    expect(page.locator("#tree-caption")).to_have_text("No. 1: 2 of 3 accepted")


# The lowest contrast ratio of WCAG between a visible text and what is behind it.
LOWEST_CONTRAST = """() => {
  const canvas = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const luminance = (colour) => {
    canvas.fillStyle = colour;
    canvas.fillRect(0, 0, 1, 1);
    const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map((v) => ((v / 255 + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const behind = (element) => {
    const colour = getComputedStyle(element).backgroundColor;
    return colour === "rgba(0, 0, 0, 0)" ? behind(element.parentElement) : colour;
  };
  const ratios = [...document.querySelectorAll("body :not(svg *)")]
    .filter((element) => element.checkVisibility() && [...element.childNodes].some((node) => node.data?.trim()))
    .map((element) => luminance(getComputedStyle(element).color) / luminance(behind(element)));
  return Math.min(...ratios.map((ratio) => Math.max(ratio, 1 / ratio)));
}"""


def test_both_themes_are_legible_and_a_choice_is_kept(page, server):
    server.script(SAMPLER, *GUESSES, error="it broke")
    ask(page, "Show everything")
    page.get_by_role("switch", name="Colour tokens").check()
    body, toggle = page.locator("body"), button(page, "Dark theme")
    light = background(body)
    assert page.evaluate(LOWEST_CONTRAST) >= 4.5

    page.emulate_media(color_scheme="dark")
    expect(toggle).to_have_attribute("aria-pressed", "true")
    assert background(body) != light and page.evaluate(LOWEST_CONTRAST) >= 4.5
    toggle.click()
    page.reload()
    expect(body).to_have_css("background-color", light)


def test_a_phone_needs_no_sideways_scrolling(browser, server):
    server.script(SAMPLER, *GUESSES)
    with visit(browser, server, **PHONE) as page:
        expect(page.locator("#panel")).to_be_hidden()
        ask(page, "unbroken" * 30)
        button(page, "Speculation").tap()
        expect(page.locator("#tree svg")).to_be_visible()
        assert page.locator("html, #scroller, #panel").evaluate_all("all => all.every(e => e.scrollWidth <= 320)")
        for name in ("New chat", "Settings", "Send", "Regenerate"):
            expect(button(page, name)).to_be_in_viewport(ratio=1)
            assert min(button(page, name).bounding_box()[side] for side in ("width", "height")) >= 44


def test_the_keyboard_is_enough(page, server):
    server.script("```\nx = 1\n\ny = 2\n```\n", "never", hold_at=1)
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    for key in ("Enter", "a", "Shift+Enter", "b", "Enter"):
        page.keyboard.press(key)
    expect(last_text(page)).to_contain_text("y = 2")
    assert server.seen()["prompt"].endswith("[user]a\nb\n[assistant]")
    page.keyboard.press("Escape")
    finished(page)

    def tab_back_to(name):
        for _ in range(10):
            page.keyboard.press("Shift+Tab")
            if page.evaluate("document.activeElement.ariaLabel") == name:
                return page.keyboard.press("Enter")
        pytest.fail(f"Tab does not reach {name}")

    tab_back_to("Copy code")
    expect(page.locator("#announcement")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == "x = 1\n\ny = 2"
    tab_back_to("Edit message")
    expect(page.get_by_label("Edit your message")).to_be_focused()
    page.keyboard.press("Escape")
    expect(button(page, "Edit message")).to_be_focused()
    tab_back_to("Settings")
    expect(page.get_by_label("System prompt")).to_be_focused()
    page.keyboard.press("Escape")
    expect(button(page, "Settings")).to_be_focused()


def test_the_view_follows_a_reply_until_the_user_scrolls_up(page, server):
    server.script("line\n" * 100, "middle\n", "line\n" * 100, "end", hold_at=2)
    send(page, "Go")
    expect(last_text(page).get_by_text("middle")).to_be_in_viewport()
    page.locator("#scroller").evaluate("scroller => scroller.scrollTo(0, 0)")
    server.release()
    finished(page)
    expect(page.get_by_role("article", name="Your message")).to_be_in_viewport()
    button(page, "Go to the end").click()
    expect(last_text(page).get_by_text("end")).to_be_in_viewport()


def test_it_asks_for_the_key(browser, scripted):
    server = scripted(api_keys=["secret"]).script("Welcome")
    with visit(browser, server) as page:
        button(page, "Cancel").click()
        expect(page.locator("#status")).to_have_text("Needs an API key")
        send(page, "Hello")
        page.get_by_label("API key").fill("wrong")
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_have_text("The server refused that key.")
        page.get_by_label("API key").fill("secret")
        page.keyboard.press("Enter")
        expect(finished(page)).to_have_text("Welcome")
        expect(page.locator("#status")).to_have_attribute("data-state", "ready")
        assert "secret" not in page.evaluate("JSON.stringify(localStorage)")
        page.reload()
        expect(ask(page, "Again")).to_have_text("Welcome")


def test_errors_name_their_cause(page, server):
    ask(page, "x" * 3000)
    expect(last_reply(page).get_by_role("alert")).to_contain_text(re.compile("too long.*holds 2000"))
    server.script("Partly", error="the disk melted")
    expect(ask(page, "Shorter")).to_have_text("Partly")  # the refused message is left out
    expect(last_reply(page).get_by_role("alert")).to_have_text("The server failed: the disk melted")
    server.script(refusal=503)
    button(page, "Try again").click()
    expect(last_reply(page).get_by_role("alert")).to_contain_text("cannot answer just now")
    server.script("again and again", loops=True)
    button(page, "Try again").click()
    expect(last_reply(page)).to_contain_text("begun to repeat itself")


def test_the_picker_chooses_the_model_and_is_remembered(browser, tiny, home, tmp_path):
    (tmp_path / "<i>other.gguf").write_bytes(tiny.read_bytes())
    with serve(tiny, "--models-dir", tmp_path, "-n", 3, env=home[1]) as server, visit(browser, server) as page:
        expect(page.get_by_label("Model").locator("option")).to_have_text(["tiny.gguf", "<i>other"])
        page.get_by_label("Model").select_option("<i>other")
        page.reload()
        expect(page.get_by_label("Model")).to_have_value("<i>other")
        send(page, "Hello")
        wait_until(lambda: "model=<i>other" in server.log())


def test_the_picker_offers_only_models_that_chat(browser, tiny, home, tmp_path):
    embedder, folder = tiny_embedder(tmp_path / "embedder"), tmp_path / "models"
    folder.mkdir()
    with serve(embedder, "--models-dir", folder, "-n", 3, env=home[1]) as server, visit(browser, server) as page:
        expect(page.locator("#status")).to_have_text("This server has no chat model")
        shutil.copy(tiny, folder / "chat.gguf")
        wait_until(lambda: len(server.json("/v1/models")["data"]) == 2)
        page.reload()
        expect(page.locator("#status")).to_have_text("chat")
        send(page, "Hello")
        wait_until(lambda: "model=chat" in server.log())


def test_it_waits_for_the_model_and_notices_a_server_that_has_gone(browser, tiny):
    with ScriptedServer(HUNCH.parent / "tests/scripted_server", tiny) as server, visit(browser, server) as page:
        loading = {"error": {"code": 503, "message": "Loading model"}}
        page.route("**/v1/models", lambda route: route.fulfill(status=503, json=loading))
        page.reload()
        expect(page.locator("#status")).to_have_text("Loading the model…")
        page.unroute_all()
        expect(page.locator("#status")).to_have_attribute("data-state", "ready")

        server.script("Half", " of it", hold_at=1)
        send(page, "A")
        expect(last_text(page)).to_have_text("Half")
        page.route("**/v1/**", lambda route: route.abort("connectionrefused"))  # another program may get the port
        server.process.kill()
        expect(page.get_by_role("alert")).to_contain_text("broke before the reply was complete")
        expect(page.locator("#status")).to_have_text("Server unreachable")
        button(page, "Try again").click()
        expect(page.get_by_role("alert")).to_contain_text("cannot be reached")


def picture(name, kind="PNG", size=(48, 32)):
    """A file for Playwright, of noise that its name seeds."""
    data = io.BytesIO()
    Image.frombytes("RGB", size, random.Random(name).randbytes(3 * size[0] * size[1])).save(data, kind)
    return {"name": name, "mimeType": f"image/{kind.lower()}", "buffer": data.getvalue()}


def parts(*files, text=None):
    """The content of a message with these images."""
    urls = [f"data:{file['mimeType']};base64,{base64.b64encode(file['buffer']).decode()}" for file in files]
    images = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
    return [*images, {"type": "text", "text": text}] if text else images


def attach(page, *files, form="#composer"):
    with page.expect_file_chooser() as chooser:
        button(page.locator(form), "Add images").press("Enter")
    chooser.value.set_files(files)


def drop(page, target, *paths):
    """As from a file manager. Events made by a script would have no default action to prevent."""
    box, session = target.bounding_box(), page.context.new_cdp_session(page)
    data = {"items": [], "files": [str(path) for path in paths], "dragOperationsMask": 1}
    for step in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": step, "x": box["x"] + 15, "y": box["y"] + 15, "data": data})


def expect_pictures(page, place, *names):
    """That exactly these are there, and that the browser has decoded them."""
    images = page.locator(place).locator("img")
    expect(images).to_have_count(len(names))
    for image, name in zip(images.all(), names, strict=True):
        expect(image).to_have_attribute("alt", name)
        expect(image).not_to_have_js_property("naturalWidth", 0)


def stored_images(page):
    """Their number. The transaction waits for those that the page has begun."""
    return page.evaluate("""() => new Promise((resolve) => {
      indexedDB.open("hunch.images").onsuccess = ({ target: { result } }) => {
        result.transaction("images").objectStore("images").count().onsuccess = ({ target }) => resolve(target.result);
      };
    })""")


@pytest.fixture
def heard(page):
    """Gives the page a default model that sees and one, "a&b", that does not. Lists each request's user messages."""
    requests = []

    def reply(route):
        requests.append([m["content"] for m in route.request.post_data_json["messages"] if m["role"] == "user"])
        chunk = {"choices": [{"delta": {"content": f"Reply {len(requests)}"}, "finish_reason": "stop"}]}
        route.fulfill(body=f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n")

    def props(route):
        route.fulfill(json={"modalities": {"vision": not route.request.url.endswith("?model=a%26b")}})

    models = {"data": [{"id": name, "purpose": "generation"} for name in ("seer", "a&b")]}
    page.route("**/v1/models", lambda route: route.fulfill(json=models))
    page.route("**/v1/chat/completions", reply)
    page.route("**/props*", props)
    page.reload()
    return requests


def expect_reply(page, number):
    expect(last_text(page)).to_have_text(f"Reply {number}")
    finished(page)


def test_images_are_sent_as_their_files_bytes(page, heard):
    files = [picture(f"<img src=x>.{kind}", kind) for kind in ("PNG", "JPEG", "WEBP", "GIF")]
    names = [file["name"] for file in files]
    mislabelled = {**files[2], "mimeType": "image/jpeg"}
    attach(page, files[0], picture("unwanted.png"), files[1], mislabelled, files[3])
    expect(page.get_by_label("Message", exact=True)).to_be_focused()
    button(page, "Remove unwanted.png").press("Enter")
    expect(button(page, "Add images")).to_be_focused()
    expect_pictures(page, "#composer", *names)
    send(page, "Compare")
    expect_reply(page, 1)
    expect_pictures(page, "#turns", *names)
    expect_pictures(page, "#composer")

    attach(page, files[0])
    send(page, "")
    expect_reply(page, 2)
    send(page, "And now?")
    expect_reply(page, 3)
    assert heard[-1] == [parts(*files, text="Compare"), parts(files[0]), "And now?"]


def test_images_are_pasted_and_copied_text_stays_text(page, heard):
    copy = """([bytes, texts]) => {
      const image = new Blob([new Uint8Array(bytes)], { type: "image/png" });
      return navigator.clipboard.write([new ClipboardItem({ "image/png": image, ...texts })]);
    }"""
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    file = picture("copied.png")
    for texts in ({"text/plain": "cells", "text/html": "<b>cells</b>"}, {"text/html": "<img alt=copied>"}):
        page.evaluate(copy, [list(file["buffer"]), texts])
        page.keyboard.press("Control+V")
    page.keyboard.press("Enter")
    expect_reply(page, 1)
    [[image, text]] = heard[0]
    pasted = base64.b64decode(image["image_url"]["url"].removeprefix("data:image/png;base64,"))
    pixels = [Image.open(io.BytesIO(data)).convert("RGB").tobytes() for data in (pasted, file["buffer"])]
    assert pixels[0] == pixels[1] and text["text"] == "cells"  # the clipboard may encode it anew


def test_files_are_dropped_anywhere_and_others_than_images_are_refused(page, server, heard, tmp_path):
    file, svg = picture("no extension"), b'<svg xmlns="http://www.w3.org/2000/svg"/>'
    contents = {
        file["name"]: file["buffer"],
        "a.svg": svg,
        "<b>svg.png": svg,
        "empty.gif": b"",
        "huge.png": file["buffer"],
    }
    for name, data in contents.items():
        (tmp_path / name).write_bytes(data)
    with open(tmp_path / "huge.png", "ab") as huge:
        huge.truncate(48 << 20)
    (tmp_path / "folder").mkdir()
    drop(page, page.locator("header"), *[tmp_path / name for name in [*contents, "folder"]])
    expect(page.get_by_role("alert")).to_have_text(
        [
            *[f"{name} is not a PNG, JPEG, WebP or GIF image." for name in ("a.svg", "<b>svg.png", "empty.gif")],
            re.compile("huge.png does not fit.* 48 MiB"),
            re.compile("^folder "),
        ]
    )
    expect_pictures(page, "#composer", file["name"])
    assert [each.url for each in page.context.pages] == [f"{server.url}/"]
    (tmp_path / file["name"]).unlink()
    send(page, "What?")
    expect_reply(page, 1)
    assert heard == [[parts(file, text="What?")]]
    expect(page.get_by_role("alert")).to_have_count(0)


def test_images_stay_through_regenerate_edit_and_new_chat(page, heard, tmp_path):
    a, b, c, d = (picture(name) for name in "abcd")
    attach(page, a, b)
    send(page, "One")
    expect_reply(page, 1)
    button(page, "Regenerate").click()
    expect_reply(page, 2)
    button(page, "Edit message").click()
    button(page, "Remove a").click()
    button(page, "Cancel").click()
    expect_pictures(page, "#turns", "a", "b")

    button(page, "Edit message").click()
    button(page, "Remove b").click()
    attach(page, c, form=".editor")
    (tmp_path / "d").write_bytes(d["buffer"])
    drop(page, page.get_by_label("Edit your message"), tmp_path / "d")
    expect_pictures(page, ".editor", "a", "c", "d")
    page.get_by_label("Edit your message").fill("Two")
    button(page, "Save and send").click()
    expect_reply(page, 3)
    assert heard == [[parts(a, b, text="One")]] * 2 + [[parts(a, c, d, text="Two")]]

    wait_until(lambda: stored_images(page) == 3)
    page.reload()
    button(page, "New chat").click()
    wait_until(lambda: stored_images(page) == 0)
    button(page, "Bring back the last chat").click()
    wait_until(lambda: stored_images(page) == 3)
    page.reload()
    expect_pictures(page, "#turns", "a", "c", "d")


def test_the_page_says_when_a_model_cannot_see(page, heard):
    file, model = picture("a.png"), page.get_by_label("Model")
    refusal, left_out = page.get_by_role("alert"), page.get_by_text("those of earlier messages are left out")
    model.select_option("a&b")
    attach(page, file)
    expect(refusal).to_contain_text("cannot see images")
    with page.expect_response("**/props*"):
        send(page, "What?")
    expect_pictures(page, "#composer", "a.png")
    model.select_option("seer")
    expect(refusal).to_have_count(0)
    button(page, "Send").click()
    expect_reply(page, 1)
    expect(left_out).to_be_hidden()

    model.select_option("a&b")
    expect(left_out).to_be_visible()
    send(page, "Sure?")
    expect_reply(page, 2)
    wait_until(lambda: stored_images(page))
    page.reload()
    expect(left_out).to_be_visible()
    model.select_option("seer")
    button(page, "Regenerate").click()
    expect_reply(page, 3)
    expect(left_out).to_be_hidden()

    button(page, "Edit message").first.click()
    button(page, "Save and send").click()
    expect_reply(page, 4)
    model.select_option("a&b")
    button(page, "Regenerate").click()
    expect(refusal).to_contain_text("cannot see images")
    first = parts(file, text="What?")
    assert heard == [[first], ["What?", "Sure?"], [first, "Sure?"], [first]]


def test_a_refused_image_is_explained_and_does_not_spoil_the_chat(page, heard):
    attach(page, picture("a.png"))
    for status, message, action in [(400, "the image is damaged", "Send"), (413, "over the limit", "Try again")]:
        refusal = {"status": status, "json": {"error": {"message": message}}}
        page.route("**/v1/chat/completions", lambda route, _, refusal=refusal: route.fulfill(**refusal), times=1)
        button(page, action).click()
        expect(page.get_by_role("alert")).to_contain_text(message)
    send(page, "Hello")
    expect_reply(page, 1)
    assert heard == [["Hello"]]


def test_an_image_too_large_for_local_storage_survives_a_reload_in_an_old_chat(page, heard):
    old = {"prompt": "Old", "reasoning": [], "content": [["Yes", ""]], "timings": {}, "finish": "stop", "error": ""}
    page.evaluate("chat => localStorage['hunch.chat'] = chat", json.dumps([old]))
    page.reload()
    file = picture("large.png")
    file["buffer"] += bytes(6 << 20)  # localStorage holds 5 MiB
    attach(page, file)
    send(page, "New")
    expect_reply(page, 1)
    wait_until(lambda: stored_images(page))
    page.reload()
    expect_pictures(page, "#turns", "large.png")
    button(page, "Regenerate").click()
    expect_reply(page, 2)
    assert heard == [["Old", parts(file, text="New")]] * 2
    expect(page.locator("#unsaved")).to_be_hidden()


def test_an_image_over_the_browsers_quota_costs_only_itself(page, server, heard):
    quota = {"origin": server.url, "quotaSize": 300_000}
    page.context.new_cdp_session(page).send("Storage.overrideQuotaForOrigin", quota)
    large, small = picture("<b>large.png", size=(500, 500)), picture("small.png")
    attach(page, large, small)
    send(page, "One")
    expect_reply(page, 1)
    expect(page.locator("#unsaved")).to_contain_text("would not store all of this chat")
    page.reload()
    expect(page.get_by_text("<b>large.png is no longer stored, and is not sent.")).to_be_visible()
    send(page, "Two")
    expect_reply(page, 2)
    assert heard == [[parts(large, small, text="One")], [parts(small, text="One"), "Two"]]


def test_a_reply_loads_no_image_even_from_the_pages_own_addresses(page, server):
    file = picture("a.png")
    attach(page, file)
    expect(page.get_by_role("alert")).to_contain_text("cannot see images")
    expect_pictures(page, "#composer", "a.png")
    blob = page.locator("#composer img").get_attribute("src")
    button(page, "Remove a.png").click()
    server.script(
        f"![a]({blob}) ![b]({parts(picture('b', size=(1, 1)))[0]['image_url']['url']}) ![c](page/icon.svg) end"
    )
    expect(ask(page, "Show them")).to_contain_text("end")
    expect(last_text(page).locator("img, [href^=blob], [href^=data]")).to_have_count(0)


def test_images_fit_a_phone(page, heard):
    page.set_viewport_size(PHONE["viewport"])
    files = [picture("wide", size=(2000, 20)), picture("tall", size=(20, 2000)), *map(picture, "abcd")]
    attach(page, *files)
    send(page, "These")
    expect_reply(page, 1)
    attach(page, *files, {"name": "unbroken" * 30, "mimeType": "text/plain", "buffer": b"text"})
    button(page, "Edit message").click()
    for place in (".editor", "#turns"):
        expect_pictures(page, place, *[file["name"] for file in files])
        assert page.locator("html, #scroller, #dock").evaluate_all("all => all.every(e => e.scrollWidth <= 320)")
        expect(button(page, "Send")).to_be_in_viewport(ratio=1)
        page.keyboard.press("Escape")


def test_a_model_that_sees_replies_as_it_does_through_the_api(browser, tiny, home, tmp_path):
    seer, file = tiny_seer(tmp_path / "seer", "smolvlm"), picture("a.png")
    (tmp_path / "models").mkdir()
    shutil.copy(tiny, tmp_path / "models/blind.gguf")
    flags = ["--models-dir", tmp_path / "models", "-n", 12, "--temp", 0]
    with serve(seer, *flags, env=home[1]) as server, visit(browser, server) as page:
        attach(page, {**file, "buffer": file["buffer"][:100]})
        ask(page, "What?")
        expect(page.get_by_role("alert")).to_contain_text("damaged")
        attach(page, file)
        send(page, "What?")
        expect(page.get_by_role("article", name="Reply")).to_have_count(2)
        finished(page)
        turn = page.evaluate("JSON.parse(localStorage['hunch.chat'])[1]")
        body = {"messages": [{"role": "user", "content": parts(file, text="What?")}]}
        reply = server.json("/v1/chat/completions", body)
        assert "".join(text for text, _ in turn["content"]) == reply["choices"][0]["message"]["content"] != ""
        assert turn["timings"]["prompt_n"] + turn["timings"]["cache_n"] == reply["usage"]["prompt_tokens"]
        page.get_by_label("Model").select_option("blind")
        expect(page.get_by_text("those of earlier messages are left out")).to_be_visible()
