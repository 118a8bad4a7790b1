"""Tests of the installed package, run in a folder that has `plugins/` and `hostile/`."""

import asyncio
import datetime
import faulthandler
import json
import os
import pickle
import resource
import signal
import threading
import time
import unittest
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from unittest import mock

import anthropic
import openai
from prompt_host import Error, Host

TEXT = b"The house plugin was here."
HELLO: Any = [{"role": "user", "content": "Hello"}]


def body(model: str = "acme-1") -> str:
    return json.dumps({"model": model, "messages": HELLO})


def configured(text: str, plugins: str = "plugins") -> Host:
    Path("test.toml").write_text(text)
    return Host([Path(plugins)], "test.toml")


def patient() -> Host:
    """Its spinning plugin has fuel for hours, so only the backstop's thread can end a call."""
    return configured("[limits]\nfuel = 1_000_000_000_000_000\ncall-millis = 700", "hostile")


def codes(host: Host, model: str) -> list[str]:
    found = host.apply(body(model), "openai-chat").diagnostics
    return [it.code for it in found if it.plugin == model]


class Provider(ThreadingHTTPServer):
    """Ends each reply only once `may_end` is set."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.received: list[tuple[str, list[str], bytes]] = []
        self.may_end = threading.Event()
        self.may_end.set()
        threading.Thread(target=self.serve_forever, daemon=True).start()


class Handler(BaseHTTPRequestHandler):
    server: Provider

    def do_POST(self) -> None:
        data = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.received.append((self.path, [it.lower() for it in self.headers], data))
        is_stale = b"stale" in data and b"drop_block" not in data
        self.send_response(400 if is_stale or b"wrong" in data else 200)
        self.end_headers()
        self.wfile.write(b"first\n")
        self.wfile.write(b"last\n" if self.server.may_end.wait(60) else b"held back\n")

    def log_message(self, format: str, *args: object) -> None:
        pass


class Calls(unittest.TestCase):
    def test_apply_and_render(self) -> None:
        host = Host(["plugins"])
        applied = host.apply(body(), api="openai-chat")
        self.assertIn(TEXT, applied.body)
        self.assertEqual(applied.plugins, ["house@1.0.0"])
        self.assertEqual(host.apply(body().encode(), "openai-chat"), applied)
        self.assertEqual(host.apply(bytearray(body().encode()), "openai-chat"), applied)
        rendered = host.render({"model": "acme-1", "format": "text"})
        self.assertIn(TEXT.decode(), rendered.stable)
        self.assertIn(rendered.stable, rendered.body)

    def test_an_error_has_its_code_and_hint(self) -> None:
        host = Host(["plugins"])
        calls: list[tuple[str, Callable[[], object]]] = [
            ("invalid-body", lambda: host.apply("{", "openai-chat")),
            ("invalid-body", lambda: host.apply(json.loads(body()), "openai-chat")),
            ("invalid-body", lambda: host.apply('{"model": "\ud800"}', "openai-chat")),
            ("invalid-option", lambda: host.apply(body(), "openai")),
            ("invalid-request", lambda: host.render({"modle": "acme-1"})),
            ("invalid-option", lambda: Host("plugins")),
            ("invalid-option", lambda: Host(enable=["nothing"])),
        ]
        for code, call in calls:
            with self.assertRaises(Error) as raised:
                call()
            error = pickle.loads(pickle.dumps(raised.exception))
            self.assertEqual((error.code, bool(error.hint)), (code, True))
            self.assertNotIn("host help", error.hint)

    def test_an_argument_of_the_wrong_type_is_named(self) -> None:
        host = Host(["plugins"])
        wrong: Any = {1}
        calls: list[tuple[str, Callable[[], object]]] = [
            ("enable", lambda: Host(enable=wrong)),
            ("api", lambda: host.apply(body(), wrong)),
            ("model", lambda: host.apply(body(), "openai-chat", model=wrong)),
            ("headers", lambda: host.apply(body(), "openai-chat", headers=wrong)),
            ("headers", lambda: host.apply(body(), "openai-chat", headers={"a": wrong})),
            ("request", lambda: host.render(wrong)),
            ("model", lambda: host.render({"model": wrong})),
            ("provider", lambda: host.http_client(provider=wrong)),
            ("client", lambda: host.async_http_client(client=wrong)),
        ]
        for name, call in calls:
            self.assertRaisesRegex(Error, f"`{name}`", call)

    def test_plugins_get_the_local_date(self) -> None:
        host = Host(["plugins"])
        before = datetime.datetime.now().astimezone().date()
        texts = [host.apply(body("mimo-v2-pro"), "openai-chat").body.decode()]
        texts.append(host.render({"model": "mimo-v2-pro"}).dynamic)
        days = [before, datetime.datetime.now().astimezone().date()]
        for text in texts:
            self.assertTrue(any(str(day) in text for day in days), text)


class Interpreter(unittest.TestCase):
    def test_a_plugin_fails_alone_whoever_has_the_signals(self) -> None:
        host = Host(["hostile"])
        faulthandler.enable()
        self.addCleanup(faulthandler.disable)
        found = [codes(host, it) for it in ["trapping", "straying", "recursing", "spinning"]]
        self.assertEqual(
            found, [["plugin-trapped"], ["plugin-trapped"], ["stack-limit"], ["fuel-limit"]]
        )

    def test_plugins_are_compiled_in_a_child_process(self) -> None:
        before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_minflt
        Host(["plugins"], cache_dir="new-cache", disable=["mimo-overlay", "openai-gpt5-overlay"])
        self.assertGreater(resource.getrusage(resource.RUSAGE_CHILDREN).ru_minflt, before)

    def test_the_event_loop_runs_while_a_plugin_does(self) -> None:
        provider, client = Provider(), patient().async_http_client()
        self.addCleanup(provider.server_close)

        async def turns_of_the_loop() -> int:
            url, turns = provider.url + "/chat/completions", 0
            sending = asyncio.create_task(client.post(url, content=body("spinning")))
            while not provider.received and not sending.done():
                await asyncio.sleep(0.002)
                turns += 1
            await sending
            return turns

        with self.assertLogs("prompt_host") as logs:
            self.assertGreater(asyncio.run(turns_of_the_loop()), 50)
        self.assertIn("time-limit", logs.output[0])

    def test_a_child_works_although_it_was_forked_while_a_plugin_ran(self) -> None:
        host = patient()
        busy = threading.Thread(target=codes, args=(host, "spinning"))
        busy.start()
        time.sleep(0.1)
        if (child := os.fork()) == 0:
            try:
                signal.alarm(240)
                os.chdir("/")
                os._exit(codes(host, "spinning") != ["time-limit"])
            finally:
                os._exit(2)
        busy.join()
        self.assertEqual(os.waitpid(child, 0)[1], 0)
        self.assertEqual(codes(host, "trapping"), ["plugin-trapped"])


class Clients(unittest.TestCase):
    def setUp(self) -> None:
        self.host, self.provider = Host(["plugins"]), Provider()
        self.chat = self.provider.url + "/v1/chat/completions"
        self.addCleanup(self.provider.server_close)

    def test_a_reply_is_not_held_back(self) -> None:
        self.provider.may_end.clear()
        with self.host.http_client().stream("POST", self.chat, content=body()) as reply:
            lines = reply.iter_lines()
            self.assertEqual(next(lines), "first")
            self.provider.may_end.set()
            self.assertEqual(list(lines), ["last"])

    def test_thinking_is_given_up_once_it_is_refused(self) -> None:
        url = self.provider.url + "/v1/messages"

        def post(signature: str, is_async: bool) -> int:
            host = Host(["plugins"], disable=["house"])
            thought = {"type": "thinking", "thinking": "", "signature": signature}
            messages = [*HELLO, {"role": "assistant", "content": [thought]}, *HELLO]
            data = {"model": "claude-opus-5-5", "messages": messages}
            if is_async:
                return asyncio.run(host.async_http_client().post(url, json=data)).status_code
            return host.http_client().post(url, json=data).status_code

        for signature, expected in [("good", (200, 1)), ("stale", (200, 2)), ("wrong", (400, 2))]:
            for is_async in [False, True]:
                self.provider.received.clear()
                self.assertEqual((post(signature, is_async), len(self.provider.received)), expected)
        self.assertIn("anthropic-beta", self.provider.received[1][1])

    def test_the_environments_proxy_is_used(self) -> None:
        with mock.patch.dict(os.environ, {"HTTP_PROXY": self.provider.url}, clear=True):
            client = self.host.http_client()
        client.post(self.chat, content=body())
        # A proxy is asked for the whole URL.
        ((target, _, data),) = self.provider.received
        self.assertEqual((target, TEXT in data), (self.chat, True))

    def test_the_libraries_keep_their_timeouts(self) -> None:
        for library in [openai.OpenAI, anthropic.Anthropic]:
            ours = library(api_key="k", base_url=self.chat, http_client=self.host.http_client())
            self.assertEqual(ours.timeout, library(api_key="k", base_url=self.chat).timeout)

    def test_what_cannot_be_read_goes_on_with_one_warning(self) -> None:
        client = self.host.http_client(headers={"X-Prompt-Host-Phase": "plan"})
        with self.assertLogs("prompt_host") as logs:
            client.post(self.chat, content=b"\xff{")
            client.post(self.chat, content=b"\xff{")
            client.post(self.provider.url + "/v1/files", files={"file": b"Some notes."})
        self.assertEqual(len(logs.output), 1)
        first, _, upload = self.provider.received
        self.assertEqual((first[2], b"Some notes." in upload[2]), (b"\xff{", True))
        self.assertNotIn("x-prompt-host-phase", first[1] + upload[1])

    def test_a_required_plugin_refuses_in_the_clients_own_terms(self) -> None:
        http = configured("plugins.house.required = true").http_client()
        client = openai.OpenAI(api_key="k", base_url=self.provider.url, http_client=http)
        with self.assertRaises(openai.BadRequestError) as raised:
            client.completions.create(model="acme-1", prompt="Hello")
        self.assertEqual((raised.exception.code, self.provider.received), ("unedited-call", []))


if __name__ == "__main__":
    unittest.main()
