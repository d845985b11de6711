"""The chat, driven through a terminal."""

import json
import os
import pty
import re
import select
import signal

import pytest
from conftest import HUNCH

CLOSING_LINE = r"\[\d+ tokens?[,;][^\n]*\]\r\n"


class Terminal:
    def __init__(self, *args):
        self.pid, self.fd = pty.fork()
        if self.pid == 0:
            os.execve(HUNCH, [HUNCH, "run", *map(str, args)], os.environ | {"TERM": "xterm"})
        self.unread = b""

    def type(self, keys):
        os.write(self.fd, keys.encode())

    def read_until(self, pattern):
        while not (match := re.search(pattern.encode(), self.unread)):
            assert select.select([self.fd], [], [], 120)[0], f"no {pattern!r} in {self.unread!r}"
            self.unread += os.read(self.fd, 65536)
        seen, self.unread = self.unread[: match.end()], self.unread[match.end() :]
        return seen.decode()

    def ask(self, keys, until=CLOSING_LINE):
        self.read_until("> ")
        self.type(keys + "\n")
        return self.read_until(until)


@pytest.fixture
def chat():
    opened = []
    yield lambda *args: opened.append(Terminal(*args)) or opened[-1]
    for terminal in opened:
        if terminal.pid:
            os.kill(terminal.pid, signal.SIGKILL)
            os.waitpid(terminal.pid, 0)
        os.close(terminal.fd)


def test_lines_can_be_edited_and_ctrl_d_ends_the_chat(chat, tiny):
    terminal = chat("-m", tiny, "--raw", "-n", 0, "--json")
    left, home = "\x02", "\x01"
    assert f'"prompt_ids":{list("aébd".encode())}'.replace(" ", "") in terminal.ask(f"éd{left}b{home}a", r"\}\r\n")
    terminal.read_until("> ")
    terminal.type("\x04")
    with os.fdopen(os.pidfd_open(terminal.pid)) as process:
        assert select.select([process], [], [], 120)[0], "the chat goes on"
    status = os.waitpid(terminal.pid, 0)[1]
    terminal.pid = 0
    assert status == 0


def test_pasted_lines_are_one_message(chat, tiny):
    terminal = chat("-m", tiny, "--raw", "-n", 0, "--json", "-c", 8000)
    lines = ["if é:", "\tpass"] * 100
    shown = terminal.ask("\x1b[200~" + "\r".join(lines) + "\x1b[201~\t!", r'"prompt_ids":.*\}\r\n')
    expected = "\n".join(lines) + "\t!"
    assert f'"prompt_ids":{list(expected.encode())}'.replace(" ", "") in shown


def test_control_characters_from_the_model_are_shown_and_not_obeyed(chat, tiny):
    terminal = chat("-m", tiny, "hi", "-n", 400, "--temp", 5, "--top-k", 0, "--seed", 3)
    reply = terminal.read_until(CLOSING_LINE).rsplit("\r\x1b[K", 1)[0]
    assert r"\x0" in reply
    assert not re.search("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]", reply)


def test_the_cache_is_kept_and_old_turns_are_dropped_with_a_notice(chat, smol):
    terminal = chat("-m", smol, "-c", 128, "-n", 16, "--temp", 0)
    terminal.ask("Name a colour.")
    assert int(re.search(r"(\d+) more cached", terminal.ask("Name a fruit."))[1]) > 35
    assert "dropped the oldest" in "".join(terminal.ask("Name a city, and say why you like it.") for _ in range(3))
    assert "no room for a reply" in terminal.ask("word " * 200, r"hunch: [^\n]*\n")
    terminal.ask("Still there?")


def test_ctrl_c_stops_the_reply_and_not_the_chat(chat, smol):
    terminal = chat("-m", smol, "--raw", "--temp", 0)
    terminal.ask("1, 2, 3, 4, 5,", until=" 8,")
    terminal.type("\x03")
    assert "interrupted" in terminal.read_until(CLOSING_LINE)
    terminal.read_until("> ")
    terminal.type("half a line\x03")
    terminal.read_until("> ")


def prompt_of(terminal, keys):
    shown = terminal.ask(keys, r'"prompt_ids":.*\}\r\n')
    return bytes(token for token in json.loads(shown[shown.rindex('{"prompt_ids"') :])["prompt_ids"] if token < 256)


def test_commands_set_the_system_message_clear_the_history_and_end_the_chat(chat, tiny):
    terminal = chat(tiny, "-n", 0, "--json")
    terminal.ask("/help", "/clear +Forget")
    terminal.read_until("stops a reply")
    terminal.ask("/frobnicate", "there is no command /frobnicate")
    assert prompt_of(terminal, "/usr/bin is?") == b"user\n/usr/bin is?"
    terminal.ask('/system """Be\nbrief."""', "The system message is: Be")
    assert prompt_of(terminal, "two").startswith(b"system\nBe\nbrief.user\n/usr/bin is?")
    terminal.ask("/clear", "forgotten")
    assert prompt_of(terminal, " /bye") == b"system\nBe\nbrief.user\n /bye"
    terminal.ask("/system default", "model's own")
    assert prompt_of(terminal, "x").startswith(b"user\n")
    terminal.ask("/bye", "\n")
    with os.fdopen(os.pidfd_open(terminal.pid)) as process:
        assert select.select([process], [], [], 120)[0], "the chat goes on"


def test_lines_between_triple_quotes_are_one_message(chat, tiny):
    terminal = chat(tiny, "--raw", "-n", 0, "--json")
    assert prompt_of(terminal, '"""\na\\\n\n/bye\n"""') == b"a\\\n\n/bye"


def test_think_switches_the_template(chat, thinker):
    terminal = chat(thinker, "-n", 0, "--json", "--no-think")
    assert prompt_of(terminal, "a").endswith(b"</think>\n\n")
    terminal.ask("/think", "Thinking is on")
    assert prompt_of(terminal, "b").endswith(b"<think>\n")
    terminal.ask("/think off", "Thinking is off")
    assert prompt_of(terminal, "c").endswith(b"</think>\n\n")


def test_thoughts_are_dimmed(chat, thinker):
    shown = chat(thinker, "hi", "-n", 20, "--seed", 1).read_until(CLOSING_LINE)
    assert "\x1b[2m" in shown
