"""Checks request bodies against the official SDKs' request types, and refuses unknown fields.

Usage: check_body.py FORMAT FILE...

Pydantic would not do: it checks an `Iterable` field only when something iterates over it.
"""

import functools
import json
import sys
import types
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import (
    Annotated,
    Any,
    Literal,
    NotRequired,
    Required,
    Union,
    get_args,
    get_origin,
)

from anthropic.types.message_create_params import MessageCreateParams
from openai.types.chat.completion_create_params import CompletionCreateParams
from openai.types.responses.response_create_params import ResponseCreateParams
from typing_extensions import get_type_hints, is_typeddict

REQUEST_TYPES: dict[str, Any] = {
    "anthropic": MessageCreateParams,
    "openai-chat": CompletionCreateParams,
    "openai-responses": ResponseCreateParams,
}


@functools.cache
def fields_of(shape: Any) -> dict[str, Any]:
    return get_type_hints(shape, include_extras=True)


def object_problems(value: dict[str, object], shape: Any, path: str) -> list[str]:
    fields = fields_of(shape)
    required = [key for key, field in fields.items() if get_origin(field) is Required]
    found = [f"{path}.{key}: missing" for key in required if key not in value]
    for key, item in value.items():
        if key in fields:
            found += problems(item, fields[key], f"{path}.{key}")
        else:
            found.append(f"{path}.{key}: unknown field")
    return found


def problems(value: object, shape: Any, path: str) -> list[str]:
    origin, args = get_origin(shape), get_args(shape)
    wrong = [f"{path}: {value!r:.60} is not {shape!s:.120}"]
    if origin in (Required, NotRequired, Annotated):
        return problems(value, args[0], path)
    if origin in (Union, types.UnionType):
        # The option that got furthest explains a failure best.
        options = [problems(value, option, path) for option in args]
        return min(options, key=lambda found: (len(found), -len("".join(found).split(":")[0])))
    if origin is Literal:
        return [] if any(value == arg and type(value) is type(arg) for arg in args) else wrong
    if is_typeddict(shape):
        return object_problems(value, shape, path) if isinstance(value, dict) else wrong
    if origin is dict:
        if not isinstance(value, dict):
            return wrong
        return [p for key, item in value.items() for p in problems(item, args[1], f"{path}.{key}")]
    if origin in (list, Iterable, Sequence):
        if not isinstance(value, list):
            return wrong
        return [p for i, item in enumerate(value) for p in problems(item, args[0], f"{path}[{i}]")]
    return [] if isinstance(value, (int, float) if shape is float else origin or shape) else wrong


def main(body_format: str, *files: str) -> int:
    found: list[str] = []
    for file in files:
        body = json.loads(Path(file).read_text(encoding="utf-8"))
        found += problems(body, REQUEST_TYPES[body_format], file)
    print("\n".join(found) or f"{len(files)} bodies are valid")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
