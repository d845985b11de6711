"""Starts servers on loopback and talks to them. conftest.py has the fixtures `smol_server` and `scripted`."""

import http.client
import json
import re
import subprocess
import tempfile
import time
from dataclasses import dataclass
from urllib.parse import urlsplit

ADDRESS = re.compile(r"http://127\.0\.0\.1:\d+(?=\D)")
PATIENCE = 600  # seconds; only a broken server takes them


def wait_until(condition):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "the wait timed out"
        time.sleep(0.01)
    return value


@dataclass
class Response:
    status: int
    headers: http.client.HTTPMessage
    text: str

    def json(self):
        return json.loads(self.text)

    def lines(self):
        """Of one of Ollama's streams."""
        return [json.loads(line) for line in self.text.splitlines()]

    def events(self):
        """The data of each server-sent event, without the closing [DONE]."""
        data = [line.removeprefix("data: ") for line in self.text.split("\n") if line.startswith("data: ")]
        return [json.loads(each) for each in data if each != "[DONE]"]


class Server:
    url: str  # such as http://127.0.0.1:8080
    process: subprocess.Popen

    def open(self, path, body=None, headers=None, method=None):
        """Returns the response once its head has come. Closing it closes the connection. Bytes go as they are."""
        connection = http.client.HTTPConnection(urlsplit(self.url).netloc, timeout=PATIENCE)
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        headers = {"Content-Type": "application/json", "Connection": "close", **(headers or {})}
        connection.request(method or ("GET" if body is None else "POST"), path, data, headers)
        response = connection.getresponse()
        if connection.sock:
            connection.sock.close()  # the response keeps it open until that is closed
        return response

    def request(self, path, body=None, headers=None, method=None):
        """A GET, or with a body a POST."""
        with self.open(path, body, headers, method) as response:
            return Response(response.status, response.headers, response.read().decode())

    def json(self, path, body=None, headers=None):
        response = self.request(path, body, headers)
        assert response.status == 200, response.text
        return response.json()

    def events(self, path, body, headers=None):
        response = self.request(path, {**body, "stream": True}, headers)
        assert response.status == 200, response.text
        return response.events()

    def openai(self, api_key="none"):
        import openai

        client = openai.DefaultHttpxClient(trust_env=False)
        url = f"{self.url}/v1"
        return openai.OpenAI(base_url=url, api_key=api_key, max_retries=0, timeout=PATIENCE, http_client=client)

    def anthropic(self, api_key="none"):
        import anthropic

        client = anthropic.DefaultHttpxClient(trust_env=False)
        return anthropic.Anthropic(
            base_url=self.url, api_key=api_key, max_retries=0, timeout=PATIENCE, http_client=client
        )

    def ollama(self, api_key="none"):
        import ollama

        headers = {"Authorization": f"Bearer {api_key}"}
        return ollama.Client(self.url, headers=headers, timeout=PATIENCE, trust_env=False)

    def _wait_for_exit(self):
        try:
            return self.process.wait(PATIENCE)
        finally:
            self.process.kill()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()


class RealServer(Server):
    """`hunch serve --port 0 ARGS`, once it has loaded its model."""

    def __init__(self, program, *args, **options):
        self._log = tempfile.NamedTemporaryFile("ab")  # noqa: SIM115
        command = [program, "serve", "--port", "0", *map(str, args)]
        self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=self._log, **options)
        try:
            self.url = wait_until(lambda: self._is_running() and ADDRESS.search(self.log()))[0]
            wait_until(lambda: self._is_running() and self.request("/health").status == 200)
        except BaseException:
            self.process.kill()
            raise

    def _is_running(self):
        assert self.process.poll() is None, self.log()
        return True

    def log(self):
        """Standard error so far."""
        with open(self._log.name, encoding="utf-8", errors="replace") as file:
            return file.read()

    def mebibytes(self, field="VmRSS"):
        """Of its memory: resident, or with "VmHWM" the most that has been."""
        with open(f"/proc/{self.process.pid}/status") as status:
            return int(re.search(rf"{field}:\s*(\d+)", status.read())[1]) >> 10

    def stop(self):
        """Sends SIGTERM, and returns the exit code."""
        self.process.terminate()
        return self._wait_for_exit()


class ScriptedServer(Server):
    """The real server around a generator that gives the reply of the latest `script`.

    Options: template (Jinja source), context, ping_ms, api_keys, max_tokens, reasoning, template_kwargs (JSON text).
    """

    def __init__(self, program, model, **options):
        command = [program, model, json.dumps(options)]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8")
        self.url = self.process.stdout.readline().strip()
        assert self.url, "the scripted server did not start"

    def _tell(self, **command):
        print(json.dumps(command), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def script(self, *pieces, **options):
        """Each piece is one token: a string, bytes, or a pair of either and the name of the drafter that guessed it.

        Options: delay_ms (before the first token), hold_at (the index of a token that waits for `release`), error (a
        message, in place of the end token), refusal (a status, in place of any reply), loops, cached_tokens.
        """
        pairs = [piece if isinstance(piece, tuple) else (piece, "") for piece in pieces]
        tokens = [{"bytes": list(t if isinstance(t, bytes) else t.encode()), "drafter": name} for t, name in pairs]
        self._tell(script={"pieces": tokens, **options})
        return self

    def release(self):
        self._tell(release=True)

    def seen(self):
        """The latest request as the generator got it: `prompt` as text, `tokens`, the options, and `finish_reason`."""
        return self._tell()

    def stop(self):
        self.process.stdin.close()
        self.process.stdout.close()
        return self._wait_for_exit()
