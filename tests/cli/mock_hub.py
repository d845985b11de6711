"""A stand-in for the Hugging Face hub, on loopback."""

import contextlib
import hashlib
import http.server
import json
import threading

COMMIT = "a" * 40


class Hub(http.server.ThreadingHTTPServer):
    """Has the repository owner/repo, and holds back its drafters until `gate` is set."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            files, name = self.server.files, self.path.partition(f"/resolve/{COMMIT}/")[2]
            if self.path.endswith("/main"):
                return self.answer(json.dumps({"sha": COMMIT}).encode())
            if "/tree/" in self.path:
                lfs = {
                    name: {"oid": hashlib.sha256(data).hexdigest(), "size": len(data)} for name, data in files.items()
                }
                return self.answer(
                    json.dumps([{"type": "file", "path": name, "lfs": lfs[name]} for name in lfs]).encode()
                )
            self.server.asked.append(name)
            if name.startswith("dflash-"):
                self.server.gate.wait()
            return self.answer(files[name])

        def answer(self, body):
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    def __init__(self):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.files, self.asked, self.gate = {}, [], threading.Event()


@contextlib.contextmanager
def running_hub(env):
    """Its `env` is this one, pointed at it."""
    with Hub() as server:
        address = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "no_proxy": "127.0.0.1"}
        server.env = env | address | {"HF_HUB_OFFLINE": "0"}
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.gate.set()
            server.shutdown()
