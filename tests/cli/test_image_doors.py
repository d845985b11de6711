"""Images through each API, the command line and Python, and what each refuses."""

import base64
import io
import json
import shutil
import struct
import zlib

import pytest
from conftest import hunch as run
from conftest import replies, serve, write_lines
from pictures import b64, data_url, image_block, image_url, input_image, png, text
from PIL import Image
from protocols import complaint, past_call, say
from seers import tiny_seer
from servers import wait_until
from test_chat import chat  # noqa: F401

import hunch

CHAT = "/v1/chat/completions"
WAVE, OTHER = png(72, 40), png(40, 72)
ASK = "What is this?"
LENGTH, CONTEXT = 24, 600
GREEDY = {"model": "seer", "temperature": 0}
FLAGS = ("--temp", 0, "-n", LENGTH, "-t", 1)


@pytest.fixture(scope="module")
def seer(tmp_path_factory):
    return tiny_seer(tmp_path_factory.mktemp("seer"), "smolvlm")


@pytest.fixture(scope="module")
def server(seer):
    with serve(seer, "-a", "seer", "-c", CONTEXT, "-t", 1, "-n", LENGTH, "--no-models-autoload") as running:
        yield running


@pytest.fixture(scope="module")
def engine(seer):
    return hunch.Engine(seer, threads=1, context=CONTEXT)


@pytest.fixture
def files(tmp_path):
    (tmp_path / "a wave.png").write_bytes(WAVE)
    (tmp_path / "other.png").write_bytes(OTHER)
    return tmp_path / "a wave.png", tmp_path / "other.png"


def question(*parts):
    return {"messages": [say("user", [*parts, text(ASK)])], **GREEDY}


def answer(server, body):
    return server.json(CHAT, body)["choices"][0]["message"]["content"]


def test_every_door_gives_the_same_reply(server, seer, engine, files, tmp_path):
    both = question(image_url(WAVE), image_url(OTHER))
    completion = server.openai().chat.completions.create(**both)
    expected = completion.choices[0].message.content
    assert expected != answer(server, question(image_url(OTHER), image_url(WAVE)))

    parts = [input_image(WAVE), input_image(OTHER), {"type": "input_text", "text": ASK}]
    assert server.openai().responses.create(input=[say("user", parts)], **GREEDY).output_text == expected
    blocks = question(image_block(WAVE), image_block(OTHER))
    messages = server.anthropic().messages
    message = messages.create(model="seer", messages=blocks["messages"], max_tokens=LENGTH, extra_body=GREEDY)
    assert message.content[0].text == expected
    counted = messages.count_tokens(model="seer", messages=blocks["messages"]).input_tokens
    rendered = server.json("/apply-template", both)["prompt"]
    assert counted == completion.usage.prompt_tokens == len(server.json("/tokenize", {"content": rendered})["tokens"])

    ollama, options = server.ollama(), {"temperature": 0}
    assert ollama.chat("seer", [say("user", ASK, images=[WAVE, files[1]])], options=options).message.content == expected
    generated = ollama.generate("seer", ASK, images=[WAVE, OTHER], options=options)
    assert (generated.response, generated.context) == (expected, None)

    (reply,) = replies(seer, *FLAGS, "--image", files[0], "--image", files[1], ASK)
    lines = write_lines(tmp_path / "lines.jsonl", [both, blocks, {"input": [say("user", parts)]}])
    assert [each["ids"] for each in replies(seer, *FLAGS, "-f", lines)] == [reply["ids"]] * 3
    for prompt, images in [
        (ASK, [str(files[0]), OTHER]),
        (both["messages"], None),
        ([say("user", [files[0], Image.open(files[1]), ASK])], None),
        ([say("user", [{"type": "image", "image": WAVE}, {"type": "image", "path": files[1]}, text(ASK)])], None),
        ([say("user", ASK, images=[b64(WAVE), files[1]])], None),
    ]:
        result = engine.generate(prompt, images=images, temperature=0, max_tokens=LENGTH)
        assert (result.tokens, result.content) == (reply["ids"], expected)


def test_every_api_takes_an_image_in_a_tools_result(server):
    def openai(image):
        result = say("tool", [text("Here"), image_url(image)], tool_call_id="a")
        return {"messages": [say("user", ASK), say("assistant", "", tool_calls=[past_call("a", "look")]), result]}

    expected = answer(server, openai(WAVE) | GREEDY)
    assert expected != answer(server, openai(OTHER) | GREEDY)
    items = [
        say("user", ASK),
        {"type": "function_call", "call_id": "a", "name": "look", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "a", "output": [text("Here"), input_image(WAVE)]},
    ]
    assert server.openai().responses.create(input=items, **GREEDY).output_text == expected
    turns = [
        say("user", ASK),
        say("assistant", [{"type": "tool_use", "id": "a", "name": "look", "input": {}}]),
        say("user", [{"type": "tool_result", "tool_use_id": "a", "content": [text("Here"), image_block(WAVE)]}]),
    ]
    message = server.anthropic().messages.create(model="seer", messages=turns, max_tokens=LENGTH, extra_body=GREEDY)
    assert message.content[0].text == expected


def test_ollamas_context_moves_the_image_along(server, engine):
    body = {"model": "seer", "stream": False, "options": {"temperature": 0}, "prompt": ASK, "context": [65] * 30}
    one, other = (server.json("/api/generate", body | {"images": [b64(each)]}) for each in (WAVE, OTHER))
    assert one["response"] != other["response"]
    assert one["prompt_eval_count"] == 30 + len(engine.model.tokenize_chat([say("user", [WAVE, ASK])]))
    raw = server.request("/api/generate", {"model": "seer", "prompt": ASK, "raw": True, "images": [b64(WAVE)]})
    assert raw.status == 400 and "'images' cannot be combined with 'raw'" in raw.text


def test_base64_is_taken_as_people_send_it(server):
    expected = answer(server, question(image_url(WAVE)))
    for data in (WAVE, WAVE + b"\0", WAVE + b"\0\0"):  # each length of padding
        for url in (
            b64(data),
            "data:image/jpeg;base64," + b64(data).rstrip("="),
            " DATA:;base64," + base64.urlsafe_b64encode(data).decode(),
            "data:application/octet-stream;charset=utf-8;base64, "
            + base64.encodebytes(data).decode().replace("\n", "\r\n"),
        ):
            assert answer(server, question(image_url(url))) == expected
    assert answer(server, question({"type": "image_url", "image_url": data_url(WAVE)})) == expected


def test_a_faulty_image_is_named_and_never_quoted(server, files):
    for url, cause in [
        (data_url(WAVE[: len(WAVE) // 2]), "PNG"),
        (data_url(b"secret words, and no picture"), "PNG"),
        ("data:image/png;base64,secret*", "its data is not Base64"),
        ("data:image/png;base64,", "it has no data"),
        (f"{server.url}/secret.png", "fetches no URL and reads no path"),
        (str(files[1]), "fetches no URL and reads no path"),
        (files[1].as_uri(), "fetches no URL and reads no path"),
    ]:
        message = complaint(server, CHAT, question(image_url(WAVE), image_url(url)))
        assert message.startswith("the image 'messages[0].content[1]' cannot be used: ") and cause in message
        assert url[-12:] not in message.removesuffix("...").removesuffix("png;base64,") + server.log()
    assert "secret" not in server.log() and b64(WAVE)[:40] not in server.log()

    result = {"type": "tool_result", "tool_use_id": "a", "content": [text("Here"), image_block(b"junk")]}
    for path, body, place in [
        ("/v1/messages", {"system": "Hi", "messages": [say("user", [result])]}, "messages[0].content[0].content[1]"),
        ("/v1/responses", {"input": [say("user", [{"type": "input_image", "file_id": "f"}])]}, "input[0].content[0]"),
        ("/api/chat", {"messages": [say("user", "", images=[b64(WAVE), "AA=="])]}, "messages[0].images[1]"),
        ("/api/generate", {"images": ["AA=="]}, "images[0]"),
    ]:
        response = server.request(path, body | GREEDY)
        assert response.status == 400 and f"the image '{place}' cannot be used" in response.text


def only_header(width, height):
    """A PNG whose pixels would not decode."""
    chunk = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    return WAVE[:12] + chunk + struct.pack(">I", zlib.crc32(chunk)) + WAVE[33:60]


def test_limits_are_checked_before_anything_is_decoded(server, seer, engine, tmp_path):
    small = only_header(50, 50)
    assert "cannot be used" in complaint(server, CHAT, question(image_url(small)))
    assert "exceeds the available context" in complaint(server, CHAT, question(*[image_url(small)] * 30))
    assert "a chat may have 128 images" in complaint(server, CHAT, question(*[image_url(small)] * 129))
    assert "2000 megapixels together" in complaint(server, CHAT, question(*[image_url(only_header(15000, 15000))] * 9))
    many = question(*[image_block(small)] * 30)
    counted = server.json("/v1/messages/count_tokens", many)["input_tokens"]
    assert complaint(server, "/v1/messages", many).startswith(f"prompt is too long: {counted} tokens")

    (tmp_path / "small.png").write_bytes(small)
    assert run("run", "-m", seer, "-c", 30, "--image", tmp_path / "small.png", ASK).returncode == 8
    with pytest.raises(hunch.Error, match="leaves no room"):
        engine.generate(ASK, images=[small] * 30)


def test_images_do_not_count_as_text(server):
    heavy = image_url(WAVE + bytes(9 << 20))  # past the limit for a prompt's text
    assert answer(server, question(heavy)) == answer(server, question(image_url(WAVE)))


def test_encoded_tiles_are_reported(server):
    body = question(image_url(png(61, 61)))
    assert server.json(CHAT, body)["timings"]["encoded_n"] == 5
    assert "encoded_n" not in server.json(CHAT, body)["timings"]
    assert wait_until(lambda: " encoded=5" in server.log())


def reports(server):
    listing = server.json("/v1/models")
    return [
        server.json("/props")["modalities"]["vision"],
        "vision" in server.ollama().show("seer").capabilities,
        listing["data"][0]["sees_images"],
        "multimodal" in listing["models"][0]["capabilities"],
    ]


def test_a_model_says_whether_it_sees(server, seer, engine):
    assert all(reports(server)) and engine.model.sees_images
    assert "\n  sees images\n" in run("info", seer).stdout
    assert "sees no images: its image encoder is turned off" in run("info", seer, "--no-mmproj").stdout
    assert not hunch.Model(seer, mmproj=False).sees_images
    with serve(seer, "-a", "seer", "-t", 1, "--no-mmproj-auto", "--no-models-autoload") as blind:
        assert not any(reports(blind))
        assert "cannot see images: its image encoder is turned off" in complaint(blind, CHAT, question(image_url(WAVE)))
        result = {"messages": [say("tool", [image_url(WAVE)])]}
        assert "[image omitted]" in blind.json("/apply-template", result)["prompt"]


def test_a_budget_without_room_for_the_encoder_is_told_at_every_door():
    """The text model and a context of 8,192 take about 390 MiB, and the encoder 195 more."""
    with serve("HuggingFaceTB/SmolVLM-256M-Instruct", "-a", "seer", "--memory", 500, "--no-models-autoload") as blind:
        assert not any(reports(blind))
        assert blind.json("/props")["default_generation_settings"]["n_ctx"] == 8192


def test_the_encoder_can_be_named(server, seer, files, tmp_path):
    (tmp_path / "models").mkdir()
    model = tmp_path / "models/seer.gguf"
    assert run("convert", seer, "-o", model).returncode == 0
    (encoder,) = model.parent.glob("*mmproj*")
    shutil.copy(model, model.with_name("other.gguf"))
    with serve(seer, "-t", 1, "--models-dir", model.parent) as several:
        assert [each["sees_images"] for each in several.json("/v1/models")["data"] if each["id"] == "seer"] == [True]

    expected = replies(model, *FLAGS, "--image", files[0], ASK)[0]["ids"]
    encoder = encoder.rename(tmp_path / "eyes")
    assert "cannot see images" in run("run", "-m", model, "--image", files[0], ASK).stderr
    assert replies(model, *FLAGS, "--mmproj", encoder, "--image", files[0], ASK)[0]["ids"] == expected
    assert json.loads(run("info", model, "--json", "--mmproj", encoder).stdout)["sees_images"]
    assert hunch.Model(model, mmproj=encoder).sees_images
    with serve(model, "-a", "seer", "-t", 1, "-mm", encoder, "--no-models-autoload") as named:
        assert all(reports(named))


def test_a_client_learns_no_path_from_a_broken_encoder(seer, tmp_path):
    assert run("convert", seer, "-o", tmp_path / "seer.gguf").returncode == 0
    next(tmp_path.glob("*mmproj*")).write_bytes(b"GGUF")
    with serve(tmp_path / "seer.gguf", "-t", 1, "--no-models-autoload") as broken:
        message = complaint(broken, CHAT, question(image_url(WAVE)))
    assert "cannot see images" in message and "mmproj" in message and str(tmp_path) not in message


def test_what_the_command_line_cannot_obey_is_refused(seer, files, tmp_path):
    lines = write_lines(tmp_path / "lines.jsonl", [question(image_url(WAVE))])
    for words, cause in [
        (("run", "--image", lines, ASK), f"the image '{lines}' cannot be used"),
        (("run", "--image", tmp_path / "none.png", ASK), "none.png"),
        (("run", "--image", files[0], "--raw", ASK), "--raw"),
        (("run", "--image", files[0], "--json", "-f", lines), "--image goes with one prompt"),
        (("serve", "--port", 0, "--image-max-tokens", 100), "not supported: --image-max-tokens"),
        (("teach", "-f", lines, "-o", tmp_path / "corpus"), "line 1: 'messages[0].content[0]' is not text (image)"),
    ]:
        result = run(*words, "-m", seer)
        assert result.returncode != 0 and cause in result.stderr


def test_a_chat_takes_an_image_and_keeps_it(chat, seer, files):  # noqa: F811
    (expected,) = replies(seer, *FLAGS, "--image", files[0], "--image", files[1], ASK)
    terminal = chat("-m", seer, *FLAGS, "--json", "--image", files[1])
    terminal.ask("/clear", "forgotten")
    terminal.ask(f"/image {seer}/config.json", "cannot be used")
    terminal.ask(f"/image '{files[0]}'", "goes with the next message")
    terminal.ask(f"/image {files[1]}", "goes with the next message")
    assert f'"ids":{expected["ids"]}'.replace(" ", "") in terminal.ask(ASK, r"\}\r\n")
    later = terminal.ask("Sure?", r"\}\r\n")
    assert str(expected["prompt_ids"]).replace(" ", "")[:-1] in later and "encoded" not in later


def test_python_reads_no_path_that_is_a_string_in_a_message(engine, files):
    for part in ({"type": "image", "path": str(files[1])}, {"type": "image", "image": str(files[1])}):
        with pytest.raises(hunch.Error, match="reads no path"):
            engine.generate([say("user", [part])])
    with pytest.raises(TypeError, match="an image is bytes"):
        engine.generate(ASK, images=[7])


@pytest.mark.parametrize(("mode", "form"), [("RGB", "JPEG"), ("CMYK", "JPEG"), ("P", "GIF"), ("LA", "PNG")])
def test_a_pil_image_is_seen_as_its_file_is(engine, mode, form):
    exif, file = Image.Exif(), io.BytesIO()
    exif[0x0112] = 6  # turned by a quarter
    Image.open(io.BytesIO(WAVE)).convert(mode).save(file, form, exif=exif)
    one, other = (
        engine.generate(ASK, images=each, max_tokens=1, top_logprobs=2) for each in (file.getvalue(), Image.open(file))
    )
    assert one.top_logprobs == other.top_logprobs
