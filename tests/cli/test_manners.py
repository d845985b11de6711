"""Help, the man page, completions, and behaviour in a pipe."""

import os
import pty
import re
import shutil
import signal
import subprocess

import pytest
from conftest import HUNCH, ROOT, hunch


def offers(*words, **options):
    kind, *lines = hunch("__complete", *words, **options).stdout.splitlines()
    return kind, [line.split("\t")[0] for line in lines]


def need(program):
    return shutil.which(program) or pytest.skip(f"{program} is not installed")


@pytest.fixture(scope="module")
def commands():
    return [[name] for name in offers("")[1] if name != "train"] + [["bench", name] for name in offers("bench", "")[1]]


def test_every_subcommand_has_an_example_with_flags_that_it_knows(commands):
    assert len(commands) > 15
    for command in commands:
        text = hunch(*command, "--help").stdout
        flags, examples = re.split(r"^Examples?:\n", text, flags=re.M)
        assert f"hunch {' '.join(command)}" in examples
        assert all(flag in flags for flag in re.findall(r"(?<= )--[a-z][\w-]+", examples)), command


def test_the_version_is_the_projects():
    version = re.search(r"project\(hunch VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[1]
    assert hunch("--version").stdout == f"hunch {version}\n"


def test_the_man_page_is_valid_and_has_every_subcommand_and_exit_code(commands):
    page = hunch("manual").stdout
    shown = subprocess.run(
        [need("groff"), "-man", "-ww", "-Tascii", "-P-cbou"], input=page, capture_output=True, text=True
    )
    assert (shown.returncode, shown.stderr) == (0, "")
    assert all(f"   hunch {' '.join(command)}\n" in shown.stdout for command in commands)
    documented = (ROOT / "docs/cli.md").read_text().split("## Exit codes")[1]
    codes = re.findall(r"^ +(\d+) ", shown.stdout.split("EXIT STATUS")[1], flags=re.M)
    assert sorted(codes) == sorted(re.findall(r"\| (\d+) \|", documented))


def test_completion_knows_subcommands_flags_and_choices():
    assert offers("to") == ("words", ["tokenize"])
    assert offers("bench", "st") == ("words", ["steps", "stages"])
    assert offers("run", "hi", "--top-l") == ("words", ["--top-logprobs"])
    assert offers("run", "-ctk", "") == ("words", ["f16", "q4_0", "q8_0"])
    assert offers("run", "--temp", "") == ("words", [])
    assert offers("run", "-f", "") == ("files", [])


BASH = """source <(hunch completions bash); COMP_LINE=$0 COMP_POINT=${#0}; _hunch; printf '%s\\n' "${COMPREPLY[@]}" """
FISH = "hunch completions fish | source; complete -C $argv[1]"
# Completing for real takes a terminal, so two of its functions are stand-ins.
ZSH = """compdef() {}; _files() {}; _describe() { print -rl -- ${(P)2} }; eval "$(hunch completions zsh)"
words=(${=0}); CURRENT=$#words; _hunch"""


@pytest.mark.parametrize(("shell", "script"), [("bash", BASH), ("fish", FISH), ("zsh", ZSH)], ids=lambda text: text[:4])
def test_each_shell_completes_flags_and_takes_names_as_text(shell, script, home, tiny):
    folder, env = home
    (folder / ".cache/llama.cpp").mkdir(parents=True)
    shutil.copy(tiny, folder / ".cache/llama.cpp/mine$(touch ran).gguf")
    env["PATH"] = f"{HUNCH.parent}:{env['PATH']}"

    def complete(line):
        return subprocess.run(
            [need(shell), "-c", script, line], env=env, cwd=folder, capture_output=True, text=True
        ).stdout

    assert complete("hunch serve --api-key-f").startswith("--api-key-file")
    assert complete("hunch run -m min").startswith("mine$(touch ran)")
    assert not (folder / "ran").exists()


@pytest.mark.parametrize("disposition", [signal.SIG_DFL, signal.SIG_IGN])
def test_a_closed_pipe_ends_it_quietly(tiny, disposition):
    for command in (["run", "-m", tiny, "hi", "-n", 50], ["tokenize", "-m", tiny, "hi"], ["manual"]):
        reader, writer = os.pipe()
        os.close(reader)
        result = hunch(*command, stdout=writer, preexec_fn=lambda: signal.signal(signal.SIGPIPE, disposition))
        os.close(writer)
        assert (result.returncode in (-signal.SIGPIPE, 141), result.stderr) == (True, "")


@pytest.mark.parametrize(("no_color", "is_coloured"), [("", True), ("1", False)])
def test_no_color(tiny, no_color, is_coloured):
    reader, writer = pty.openpty()
    hunch("run", "-m", tiny, "--show-drafts", "-n", 4, "hi", stdout=writer, env=os.environ | {"NO_COLOR": no_color})
    shown = os.read(reader, 4096)
    os.close(reader)
    os.close(writer)
    assert (b"Guessed by" in shown, b"\x1b[" in shown) == (True, is_coloured)
