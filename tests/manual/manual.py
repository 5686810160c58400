#!/usr/bin/env python3
"""The code in the manual: manual.py extract OUTPUT-FOLDER | manual.py run FOLDER-OF-PROGRAMS FOLDER-OF-TOOLS

A C++ block with a `main` is a program, and the console blocks that follow it say how it is run and what it prints, in
any order of lines. Every other block is compiled among the names that doc_stubs.hpp declares: at namespace scope if it
defines a function or a template, and otherwise as the body of a function or a task.
"""

import os
import re
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
DEFINITION = re.compile(r"^(template|(caf::behavior|comm::task<\w*>) \w+\()", re.MULTILINE)
INLINE_CODE = re.compile(r"`[^`]*`")
LINK = re.compile(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)")


@dataclass
class Sample:
    page: Path
    line: int
    code: str
    sessions: list[str] = field(default_factory=list)

    @property
    def is_program(self) -> bool:
        return "int main(" in self.code

    @property
    def name(self) -> str:
        called = re.search(r"\./(\w+)", "".join(self.sessions))
        return called.group(1) if called else self.page.stem.lower()

    @property
    def located(self) -> str:
        return f'#line {self.line} "{self.page}"\n{self.code}'


def read_samples() -> list[Sample]:
    samples: list[Sample] = []
    for page in PAGES:
        text = page.read_text()
        for block in BLOCK.finditer(text):
            language, content = block.groups()
            if language == "cpp":
                samples.append(Sample(page, text.count("\n", 0, block.start(2)) + 1, content))
            elif language == "console" and samples and samples[-1].page == page and samples[-1].is_program:
                samples[-1].sessions.append(content)
    return samples


def write_if_changed(file: Path, text: str) -> None:
    if not file.exists() or file.read_text() != text:
        file.write_text(text)


def extract(folder: Path) -> None:
    """Prints the programs' names as a CMake list."""
    samples = read_samples()
    fragments = '#include "tests/manual/doc_stubs.hpp"\n'
    for number, sample in enumerate(samples):
        if sample.is_program:
            write_if_changed(folder / f"{sample.name}.cpp", sample.located)
        elif DEFINITION.search(sample.code):
            fragments += sample.located
        elif "co_await" in sample.code:
            fragments += f"comm::task<> fragment_{number}() {{\n{sample.located}}}\n"
        else:
            fragments += f"caf::behavior fragment_{number}() {{\n{sample.located}return {{}};\n}}\n"
    write_if_changed(folder / "fragments.cpp", fragments)
    print(";".join(sample.name for sample in samples if sample.is_program), end="")


def wrong_outputs(programs: Path, tools: Path) -> list[str]:
    environment = {**os.environ, "PATH": f"{tools}:{os.environ['PATH']}"}
    sessions = [(sample.page, session) for sample in read_samples() for session in sample.sessions]
    faults = [] if sessions else ["the manual runs no program"]
    for page, session in sessions:
        command, *expected = session.removeprefix("$ ").splitlines()
        result = subprocess.run(command, shell=True, cwd=programs, env=environment, capture_output=True, text=True,
                                timeout=60, check=False)
        failed = result.returncode != 0 and "--keep-going" not in command
        if failed or sorted(result.stdout.splitlines()) != sorted(expected):
            faults.append(f"{page.name}: `{command}` gave {result.returncode}:\n{result.stdout}{result.stderr}")
    return faults


def broken_links() -> list[str]:
    faults = []
    for page in PAGES:
        for name, anchor in LINK.findall(INLINE_CODE.sub("", BLOCK.sub("", page.read_text()))):
            target = page.parent / name if name else page
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor and target.exists() else []
            anchors = [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
            if not target.exists() or (anchor and anchor not in anchors):
                faults.append(f"{page.name}: the link to {name}#{anchor} leads nowhere")
    return faults


if __name__ == "__main__":
    if sys.argv[1] == "extract":
        extract(Path(sys.argv[2]))
    else:
        sys.exit("\n".join(wrong_outputs(Path(sys.argv[2]), Path(sys.argv[3])) + broken_links()) or None)
