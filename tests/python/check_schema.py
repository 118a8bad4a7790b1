"""Checks values against one schema of an OpenAPI document.

Usage: check_schema.py DOCUMENT POINTER FILE...
"""

import json
import sys
from pathlib import Path
from typing import Any

from jsonschema import Draft202012Validator


def read(file: str) -> Any:
    return json.loads(Path(file).read_text(encoding="utf-8"))


def main(document: str, pointer: str, *files: str) -> int:
    validator = Draft202012Validator({**read(document), "$ref": f"#{pointer}"})
    found = [
        f"{file} {error.json_path}: {error.message:.200}"
        for file in files
        for error in validator.iter_errors(read(file))
    ]
    print("\n".join(found) or f"{len(files)} values are valid")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
