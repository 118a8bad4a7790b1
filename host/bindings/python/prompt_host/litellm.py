"""`callbacks: prompt_host.litellm.hook` adds overlays in the LiteLLM proxy, by its host.toml."""

# mypy: disable-error-code=import-not-found

import asyncio
import json
import os
import re
from typing import Any

import litellm
from litellm.integrations.custom_logger import CustomLogger
from pydantic_core import to_json

from . import Host, _native
from ._values import Prepared, Refusal

Call = dict[str, Any]
CHAT = "/chat/completions"
PATHS = {"acompletion": CHAT, "aresponses": "/responses", "anthropic_messages": "/messages"}
# The other kinds of call that reach a model. The host warns of them, or refuses them.
UNEDITED = re.compile(
    "text_completion|generate_content|create_(batch|interaction|run)|compact|realtime|websocket"
    "|pass_?through"
)
host = Host(config="host.toml" if os.path.lexists("host.toml") else None)


class Hook(CustomLogger):  # type: ignore[misc]
    async def async_pre_call_hook(
        self, user_api_key_dict: Any, cache: Any, data: Call, call_type: str
    ) -> None:
        route = _native.Request("POST", user_api_key_dict.request_route or "", [], None, None)
        has_body = data.keys() != {"litellm_logging_obj"}
        may_call_model = call_type != "pass_through_endpoint" or has_body and route.needs_body()
        if UNEDITED.search(call_type) and may_call_model:
            await prepare(f"/{call_type}")

    async def async_pre_call_deployment_hook(self, call: Call, call_type: Any) -> Call:
        name = call_type.value if call_type else ""
        if UNEDITED.search(name):
            await prepare(f"/{name}")
        if not (path := PATHS.get(name)):
            return call
        target = call["model"], call.get("custom_llm_provider"), call.get("api_base")
        model, provider, *_ = litellm.get_llm_provider(*target)
        extra = dict(call.get("extra_body") or {})
        fields = litellm.utils.filter_out_litellm_params(call, {"extra_body", "extra_headers"})
        fields = {k: v for k, v in (fields | extra | {"model": model}).items() if v is not None}
        # Messages may be LiteLLM's own objects. Any other object is no part of a request.
        body = to_json(fields, exclude_none=True, fallback=lambda _: None)
        headers = headers_of(call)
        prepared = await prepare(path, body, headers, provider)
        prepared.turn.record()

        before, after = json.loads(body), json.loads(prepared.body or body)
        known = litellm.get_supported_openai_params(model, provider) or []
        for key in before.keys() - after.keys():
            call.pop(key, None)
            extra.pop(key, None)
        for key in (key for key in after if after[key] != before.get(key)):
            if key not in extra and (key in call or key in known or path != CHAT):
                call[key] = after[key]
            # LiteLLM would refuse the field, or not know where it goes in another API.
            elif key in extra or provider in ["openai", *litellm.openai_compatible_providers]:
                extra[key] = after[key]
        if extra or "extra_body" in call:
            call["extra_body"] = extra
        if added := dict(set(prepared.headers) - set(headers)):
            call["extra_headers"] = (call.get("extra_headers") or {}) | added
        return call


async def prepare(
    path: str, body: bytes = b"", headers: Any = (), provider: Any = None
) -> Prepared:
    request = _native.Request("POST", path, headers, provider, None)
    outcome = await asyncio.to_thread(host._prepare, request, body)
    if isinstance(outcome, Refusal):
        error = litellm.BadRequestError if outcome.status < 500 else litellm.InternalServerError
        raise error(message=outcome.body, model=None, llm_provider=provider)
    return outcome


def headers_of(call: Call) -> list[tuple[str, str]]:
    """The client's headers, with the digest of its key, which keeps users' conversations apart."""
    headers = (call.get("proxy_server_request") or {}).get("headers") or {}
    key = (call.get("litellm_metadata") or call.get("metadata") or {}).get("user_api_key_hash")
    merged = {**headers, **(call.get("extra_headers") or {}), "authorization": key}
    return list({name.lower(): str(value) for name, value in merged.items()}.items())


hook = Hook()
