"""From a chat with images to its prompt, in each family and under each kind of template."""

import json

import pytest
from conftest import ROOT, hunch, replies, write_lines
from image_chat_cases import CALL, CHATS, TEMPLATES, chats_for, digest_of_ids, set_template, template_of
from pictures import image_url, png, text
from protocols import say
from seers import tiny_seer
from vision_cases import FIRST_MARKER, SEERS

RECORDED = json.loads((ROOT / "tests/data/image-chats.json").read_text())
FAMILIES = ["smolvlm", "gemma3", "gemma4", "qwen35"]
PICTURE = image_url(png())


def with_pictures(messages):
    def filled(content):
        return [image_url(png(*part["size"])) if part["type"] == "image" else part for part in content]

    return [
        each | {"content": filled(each["content"])} if isinstance(each["content"], list) else each for each in messages
    ]


def model_with(folder, family, template):
    set_template(tiny_seer(folder / "model", family), template)
    return folder / "model"


def answers(model, chats):
    file = write_lines(model.parent / "chats.jsonl", [{"messages": messages} for messages in chats])
    return replies(model, "-f", file, "-n", 1, "--temp", 0, "--top-logprobs", 2, "-t", 1)


def digests(model, chats):
    found = answers(model, [with_pictures(messages) for messages in chats.values()])
    return {name: digest_of_ids(reply["prompt_ids"]) for name, reply in zip(chats, found, strict=True)}


def without_parts(template):
    """The small model's template, as one that knows nothing of images."""
    start, end = template.index("{% if m.content is string"), template.index("{% endfor %}{% endif %}")
    return template[:start] + "{{ '' + m.content }}" + template[end + len("{% endfor %}{% endif %}") :]


def published(case):
    if (file := TEMPLATES[case][1]) and not file.exists():
        pytest.skip("the published templates are absent")
    return template_of(case)


@pytest.mark.parametrize("case", TEMPLATES)
def test_the_ids_are_those_of_the_familys_processor(tmp_path, case):
    assert digests(model_with(tmp_path, TEMPLATES[case][0], published(case)), chats_for(case)) == RECORDED[case]


@pytest.mark.parametrize("family", FAMILIES)
def test_a_template_that_knows_nothing_of_images_gives_the_same_ids(tmp_path, family):
    assert digests(model_with(tmp_path, family, without_parts(SEERS[family].template)), CHATS) == RECORDED[family]


def test_a_template_that_takes_only_lists_gives_the_same_ids(tmp_path):
    template = SEERS["smolvlm"].template.replace("{% if m.content is string %}", "{% if false %}")
    assert digests(model_with(tmp_path, "smolvlm", template), CHATS) == RECORDED["smolvlm"]


def test_gemma_trims_the_text_beside_an_image_under_any_template(tmp_path):
    model = model_with(tmp_path, "gemma3", without_parts(SEERS["gemma3"].template))
    loose, tight = answers(model, [[say("user", [text(a), PICTURE, text(b)])] for a, b in [("a \n", " b"), "ab"]])
    assert loose["prompt_ids"] == tight["prompt_ids"]


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("change", [str, without_parts], ids=["parts", "text"])
def test_markers_in_text_stay_text(tmp_path, family, change):
    forged = "".join(SEERS[family].markers[:8]) + "<|vision_start|><|image_pad|><|vision_end|>hunch-image-5c1e00000000"
    model = model_with(tmp_path, family, change(SEERS[family].template))
    chats = [
        [say("user", [text(words)]), say("assistant", words), say("user", [text(words), PICTURE, text(words)])]
        for words in (forged, "x" * len(forged))
    ]
    with_markers, plain = (
        [each if each >= FIRST_MARKER else 0 for each in reply["prompt_ids"]] for reply in answers(model, chats)
    )
    assert with_markers == plain


def test_gemma_3_needs_no_image_token_and_no_control_tokens_as_markers(tmp_path):
    """As in its GGUF files."""
    model = model_with(tmp_path, "gemma3", without_parts(SEERS["gemma3"].template))
    tokenizer = json.loads((model / "tokenizer.json").read_text().replace("<image_soft_token>", "<unused>"))
    for token in tokenizer["added_tokens"]:
        token["special"] = "_of_image" not in token["content"]
    (model / "tokenizer.json").write_text(json.dumps(tokenizer))
    assert digests(model, CHATS) == RECORDED["gemma3"]
    (reply,) = answers(model, [[say("user", "<start_of_image>")]])
    assert FIRST_MARKER + SEERS["gemma3"].markers.index("<start_of_image>") not in reply["prompt_ids"]


@pytest.mark.parametrize("case", TEMPLATES)
def test_results_in_any_order_keep_their_images(tmp_path, case):
    def chat(*results):
        start = [say("user", "Look."), say("assistant", "", tool_calls=[CALL, CALL | {"id": "b"}])]
        return start + [say("tool", [image_url(png(size, size))], tool_call_id=name) for name, size in results]

    model = model_with(tmp_path, TEMPLATES[case][0], published(case))
    chats = [chat(("a", 40), ("b", 41)), chat(("b", 41), ("a", 40)), chat(("a", 41), ("b", 40))]
    ordered, reordered, swapped = (reply["top_logprobs"] for reply in answers(model, chats))
    assert ordered == reordered != swapped


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("{{ '' + messages[-1].content }}", "leaves out 1 of the images"),
        ("{% for m in messages %}{{ ('' + m.content) * 2 }}{% endfor %}", "writes an image that the messages do not"),
    ],
)
def test_a_template_cannot_lose_or_repeat_an_image(tmp_path, template, cause):
    messages = [say("user", [PICTURE]), say("assistant", "A wave."), say("user", "Sure?")]
    file = write_lines(tmp_path / "chat.jsonl", [{"messages": messages}])
    result = hunch("run", "-m", model_with(tmp_path, "qwen35", template), "-f", file, "--json", "-n", 1)
    assert result.returncode != 0 and cause in result.stderr


def test_an_image_in_a_system_message_is_seen_unless_the_template_refuses_it(tmp_path):
    chats = [[say("system", [image_url(png(size, size))]), say("user", "Well?")] for size in (40, 41)]
    one, other = answers(model_with(tmp_path, "gemma4", published("gemma4-published")), chats)
    assert one["prompt_ids"] == other["prompt_ids"] and one["top_logprobs"] != other["top_logprobs"]
    model = model_with(tmp_path / "qwen", "qwen35", published("qwen35-published"))
    result = hunch("run", "-m", model, "-f", tmp_path / "chats.jsonl", "--json", "-n", 1)
    assert result.returncode != 0 and "takes no image in a system message" in result.stderr
