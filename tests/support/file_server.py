"""A file server with range requests and faults: file_server.py PORT FOLDER BEHAVIOUR_JSON.

latency          seconds before each answer
fail_first       statuses for the first requests; 0 never answers
fail_share       this share of requests gets a 503
token_seconds    files need a token from /token/..., which lasts this long
most_page        a search with a larger limit gets a 500
matched          what a search claims to match; it returns FOLDER/items.json
"""

import json
import random
import re
import sys
import time
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

port, folder, behaviour = int(sys.argv[1]), Path(sys.argv[2]), json.loads(sys.argv[3])
log, dice = [], random.Random(0)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self, status, body=b"", headers=None):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        if self.path != "/_log":
            log.append([self.command, self.path, status, len(body) * (self.command != "HEAD"), time.time()])
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | (headers or {})).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def do_GET(self):
        path, _, query = self.path.partition("?")
        request = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if path == "/_log":
            return self.answer(200, [log.pop(0) for _ in range(len(log))])
        if path == "/":
            return self.answer(200, {"links": [{"rel": "search", "href": "/search", "method": "POST"}]})
        time.sleep(behaviour.get("latency", 0))
        if behaviour.get("fail_first"):
            status = behaviour["fail_first"].pop(0)
            return (
                self.answer(status, headers={"Retry-After": 2} if status == 429 else {}) if status else time.sleep(60)
            )
        if dice.random() < behaviour.get("fail_share", 0):
            return self.answer(503)
        if path == "/search":
            if json.loads(request)["limit"] > behaviour.get("most_page", 1000):
                return self.answer(500, b"Internal server error")
            page = json.loads((folder / "items.json").read_text())
            return self.answer(200, page | {"numberMatched": behaviour.get("matched"), "links": []})
        if path.startswith("/token/"):
            # It claims an hour, so that only a refused request can reveal that it has expired.
            expiry = (datetime.now(UTC) + timedelta(hours=1)).isoformat()
            return self.answer(200, {"token": f"se={time.time()}&sig=SECRET", "msft:expiry": expiry})
        if lifetime := behaviour.get("token_seconds"):
            issued = re.search(r"se=([\d.]+)", query)
            if not issued or time.time() > float(issued[1]) + lifetime:
                return self.answer(403)
        return self.send_file(folder / path.lstrip("/"))

    do_HEAD = do_POST = do_GET

    def send_file(self, path):
        if not path.is_file():
            return self.answer(404)
        size = path.stat().st_size
        if self.command == "HEAD":
            return self.answer(200, headers={"Content-Length": size, "Accept-Ranges": "bytes"})
        if not (wanted := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))):
            return self.answer(200, path.read_bytes())
        first, last = int(wanted[1]), min(int(wanted[2]), size - 1)
        if first >= size:
            return self.answer(416)
        with path.open("rb") as file:
            file.seek(first)
            return self.answer(206, file.read(last - first + 1), {"Content-Range": f"bytes {first}-{last}/{size}"})


ThreadingHTTPServer.request_queue_size = 256
ThreadingHTTPServer(("127.0.0.1", port), Handler).serve_forever()
