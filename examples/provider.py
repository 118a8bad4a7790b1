#!/usr/bin/env python3
"""A stand-in for a Chat Completions provider, for trying the gateway without a key or a network.

    python3 examples/provider.py [PORT]

There is no model here: every request gets the same sentence. The usage comes from a simulated
prefix cache, in which four bytes count as a token, and the cached tokens are the longest prefix
that the prompt shares with a recent one for the same model.
"""

import argparse
import json
import os
import uuid
from collections import deque
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any

REPLY = "This is a fixed reply from the stand-in provider."
BYTES_PER_TOKEN = 4
recent: deque[tuple[str, bytes]] = deque(maxlen=100)


def usage_of(request: dict[str, Any]) -> dict[str, Any]:
    model, parts = request["model"], [*request.get("tools", []), *request["messages"]]
    prompt = "".join(json.dumps(part, ensure_ascii=False) for part in parts).encode()
    shared = (len(os.path.commonprefix([prompt, old])) for name, old in recent if name == model)
    cached = max(shared, default=0)
    recent.append((model, prompt))
    read, written = len(prompt) // BYTES_PER_TOKEN, len(REPLY) // BYTES_PER_TOKEN
    return {
        "prompt_tokens": read,
        "completion_tokens": written,
        "total_tokens": read + written,
        "prompt_tokens_details": {"cached_tokens": cached // BYTES_PER_TOKEN},
    }


def completion_of(request: dict[str, Any]) -> dict[str, Any]:
    kind, key = (".chunk", "delta") if request.get("stream") else ("", "message")
    message = {"role": "assistant", "content": REPLY}
    return {
        "id": f"chatcmpl-{uuid.uuid4().hex}",
        "object": f"chat.completion{kind}",
        "created": 0,
        "model": request["model"],
        "choices": [{"index": 0, key: message, "finish_reason": "stop"}],
        "usage": usage_of(request),
    }


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        try:
            body = self.rfile.read(int(self.headers["Content-Length"]))
            if self.path != "/v1/chat/completions":
                return self.refuse(404, "the stand-in serves only /v1/chat/completions")
            request = json.loads(body)
            completion = json.dumps(completion_of(request))
        except (AttributeError, KeyError, TypeError, ValueError):
            return self.refuse(400, "the body must be JSON with a model and messages")
        if request.get("stream"):
            self.answer(200, "text/event-stream", f"data: {completion}\n\ndata: [DONE]\n")
        else:
            self.answer(200, "application/json", completion)

    def refuse(self, status: int, message: str) -> None:
        self.answer(status, "application/json", json.dumps({"error": {"message": message}}))

    def answer(self, status: int, content_type: str, text: str) -> None:
        body = f"{text}\n".encode()
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Stays quiet, since it shares a terminal with the commands of the guides."""


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="A stand-in for a Chat Completions provider.")
    parser.add_argument("port", nargs="?", type=int, default=8080)
    with HTTPServer(("127.0.0.1", parser.parse_args().port), Handler) as server:
        print(f"listening on http://127.0.0.1:{server.server_port}", flush=True)
        with suppress(KeyboardInterrupt):
            server.serve_forever()
