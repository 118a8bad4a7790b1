#!/usr/bin/env python3
"""Runs the `console` blocks of the manual as written, and compares what they print.

    tests/manual/run.py PATH-TO-HOST [PAGE...]

Each page runs in one shell, in a new folder that has a copy of `examples/`, with only loopback.
A line `$ command` is a command, which goes on after a backslash or through a here-document. The
lines up to the next one are its output, in which `...` stands for any text. A command must
succeed, unless it ends in `# exits with N`. One that ends in `&` has started once it has printed
its output. A block after `<!-- file: PATH -->` is saved as that file.
"""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

REPO = Path(__file__).resolve().parents[2]
TIMEOUT_SECONDS = 120
BLOCK = re.compile(
    r"^(?:<!-- file: (\S+) -->\n+)?(`{3,})(\w*)\n(.*?)^\2$", re.MULTILINE | re.DOTALL
)
COMMAND = re.compile(
    r"\$ ((?:[^\n]*\\\n)*(?:[^\n]*<<'EOF'[^\n]*\n.*?^EOF|[^\n]*))\n(.*?)(?=^\$ |\Z)",
    re.MULTILINE | re.DOTALL,
)


@dataclass
class Step:
    command: str
    output: str

    def has_printed(self, text: str) -> bool:
        lines = "\n".join(line.rstrip() for line in text.strip().splitlines())
        parts = re.split(r"\n? *\.\.\.\n?", self.output.strip())
        return re.fullmatch(".*".join(map(re.escape, parts)), lines, re.DOTALL) is not None

    def status(self) -> str:
        stated = re.search(r"# exits with (\d+)$", self.command)
        return stated[1] if stated else "0"


def steps_of(page: Path) -> Iterator[Step]:
    for path, _, language, text in BLOCK.findall(page.read_text()):
        if path:
            save = f"printf %s {shlex.quote(text)} >{path}"
            yield Step(f'mkdir -p "$(dirname {path})" && {save}', "")
        elif language == "console":
            yield from (Step(*found) for found in COMMAND.findall(text))


def problem_of(step: Step, shell: IO[str], record: Path) -> str | None:
    output, status = record.with_suffix(".out"), record.with_suffix(".status")
    shell.write(f"{{ {step.command}\n}} </dev/null >{output} 2>&1; echo $? >{status}\n")
    shell.flush()
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (status.exists() and status.read_text()):
        if time.monotonic() > deadline:
            return "it did not end"
        time.sleep(0.01)
    while step.command.endswith("&") and time.monotonic() < deadline:
        if "listening" in output.read_text() and step.has_printed(output.read_text()):
            return None
        time.sleep(0.05)
    printed, code = output.read_text(), status.read_text().strip()
    if code == step.status() and step.has_printed(printed):
        return None
    return f"it exited with {code}, and printed:\n{printed}"


def passes(page: Path, host: Path, folder: Path) -> bool:
    shutil.copytree(REPO / "examples", folder / "clone/examples")
    (folder / "bin").mkdir()
    (folder / "bin/host").symlink_to(host)
    environment = {
        "HOME": str(folder),
        "LANG": "C.UTF-8",
        "PATH": f"{folder}/bin:{os.environ['PATH']}",
    }
    shell = subprocess.Popen(
        "bash",
        stdin=subprocess.PIPE,
        text=True,
        cwd=folder / "clone",
        env=environment,
        start_new_session=True,
    )
    assert shell.stdin
    steps = list(steps_of(page))
    try:
        for number, step in enumerate(steps):
            if problem := problem_of(step, shell.stdin, folder / str(number)):
                print(f"{page.name}: $ {step.command}\n{problem}")
                return False
    finally:
        os.killpg(shell.pid, signal.SIGKILL)
        shell.wait()
    print(f"{page.name}: {len(steps)} steps")
    return True


def main(host: str, *pages: str) -> bool:
    if host != "--offline":
        # With only loopback, the manual's ports are free and no command can leave the machine.
        unshare = ["unshare", "--net", "--map-root-user"]
        os.execvp("unshare", [*unshare, sys.executable, __file__, "--offline", host, *pages])
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    binary, *chosen = (Path(path).resolve(strict=True) for path in pages)
    results = []
    for page in chosen or [REPO / "README.md", *sorted(REPO.glob("docs/*.md"))]:
        with tempfile.TemporaryDirectory() as folder:
            results.append(passes(page, binary, Path(folder)))
    return all(results)


if __name__ == "__main__":
    sys.exit(0 if main(*sys.argv[1:]) else 1)
