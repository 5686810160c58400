#!/usr/bin/env python3
"""The work behind `./dev lint`: lint.py BUILD-FOLDER [FILE...]

clang-tidy is slow, so each clean run leaves a mark in the user's cache, named by a hash of the source, the project's
headers that it includes, its flags and the configuration. The checkout's path is no part of that hash.
"""

import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "libcomm"
INCLUDE = re.compile(rb'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)
GCC_TUNING = ("-mmemset", "--param")
AT_ONCE = 2


@dataclass(frozen=True)
class Unit:
    """One source file, as the build compiles it."""

    source: Path
    folder: Path
    flags: tuple[str, ...]

    @functools.cached_property
    def inputs(self) -> list[Path]:
        """The source and every project header that it may include, whatever the preprocessor's conditions."""
        searched = [self.folder / flag[2:] for flag in self.flags if flag.startswith("-I")]
        searched += [self.folder / after for flag, after in zip(self.flags, self.flags[1:]) if flag == "-isystem"]
        found, unread = {self.source}, [self.source]
        while unread:
            file = unread.pop()
            for name in includes_of(file):
                headers = {project_file(folder / name) for folder in [file.parent, *searched]}
                unread += [header for header in headers if header and header not in found]
                found.update(unread)
        return sorted(found)

    def fingerprint(self) -> str:
        configs = [folder / ".clang-tidy" for folder in self.source.parents if folder.is_relative_to(ROOT)]
        digest = hashlib.sha256(tidy_version())
        digest.update(repr((str(self.source), self.flags)).replace(str(ROOT), "").encode())
        for file in [Path(__file__).resolve(), *filter(Path.exists, configs), *self.inputs]:
            digest.update(bytes(file.relative_to(ROOT)) + hashlib.sha256(file.read_bytes()).digest())
        return digest.hexdigest()


@functools.cache
def includes_of(file: Path) -> list[str]:
    return [os.fsdecode(name) for name in INCLUDE.findall(file.read_bytes())]


@functools.cache
def project_file(path: Path) -> Path | None:
    return path.resolve() if path.is_file() and path.resolve().is_relative_to(ROOT) else None


@functools.cache
def tidy_version() -> bytes:
    lines = subprocess.check_output(["clang-tidy", "--version"]).splitlines()
    return b"".join(line for line in lines if b"version" in line)


def flags_for_clang(command: str) -> tuple[str, ...]:
    """Drops the compiler, its input and output, and GCC's precompiled header and tuning, which Clang lacks."""
    command = re.sub(r'-include ("[^"]*cmake_pch\.hxx"|\S*cmake_pch\.hxx)', "", command)
    words = iter(shlex.split(command)[1:])
    flags = ["-Wno-unknown-warning-option", "-Wno-ignored-optimization-argument", "-Qunused-arguments"]
    for word in words:
        if word in ("-o", "-c"):
            next(words)
        elif word not in ("-Werror", "-Winvalid-pch", "-fpch-preprocess") and not word.startswith(GCC_TUNING):
            flags.append(word)
    return tuple(flags)


def units_of(build: Path) -> dict[Path, Unit]:
    entries = json.loads((build / "compile_commands.json").read_text())
    units = [Unit(Path(e["file"]).resolve(), Path(e["directory"]), flags_for_clang(e["command"])) for e in entries]
    return {unit.source: unit for unit in units}


def all_files() -> list[Path]:
    files = []
    for folder, subfolders, names in os.walk(ROOT):
        subfolders[:] = [name for name in subfolders if name == ".ci" or not name.startswith(".")]
        if Path(folder) == ROOT / "build" or "CMakeCache.txt" in names:
            subfolders.clear()
        else:
            files += [Path(folder) / name for name in names]
    return sorted(file for file in files if file.is_file())


def is_python(file: Path) -> bool:
    with file.open("rb") as stream:
        return file.suffix == ".py" or re.match(rb"#!.*python", stream.readline(100)) is not None


def choose_units(files: list[Path], units: dict[Path, Unit]) -> list[Unit]:
    """A header is checked through a source that includes it."""
    chosen = [units[file] for file in files if file in units]
    for file in files:
        if any(file in unit.inputs for unit in chosen):
            continue
        users = [unit for unit in units.values() if unit.source.is_relative_to(ROOT) and file in unit.inputs]
        if users:
            chosen.append(min(users, key=lambda unit: len(unit.inputs)))
        else:
            print(f"lint: {file.relative_to(ROOT)} is not part of this build, so only its format is checked")
    return chosen


def layers() -> list[str]:
    """The folders of actors/ from the lowest up, as the build lists them."""
    listed = re.search(r"set\(layers ([^)]*)\)", (ROOT / "actors/CMakeLists.txt").read_text())
    assert listed, "actors/CMakeLists.txt lists no layers"
    return listed[1].split()


def keeps_to_its_layer(file: Path) -> bool:
    """A folder of actors/ includes only those below it, and the folders below actors/ include neither it nor CAF."""
    top, *rest = file.relative_to(ROOT).parts
    if top in ("libcomm", "transports"):
        allowed = []
    elif top == "actors" and rest[0] in layers():
        allowed = layers()[: layers().index(rest[0]) + 1]
    elif top == "actors" and rest[0] != "include":
        print(f"lint: actors/{rest[0]} is not among the layers in actors/CMakeLists.txt")
        return False
    elif top == "actors":
        allowed = []
    else:
        return True
    wrong = [name for name in includes_of(file) if name.startswith("actors/") and name.split("/")[1] not in allowed]
    wrong += [name for name in includes_of(file) if name.startswith(("../", "caf/") if top != "actors" else "../")]
    for name in wrong:
        print(f"lint: {file.relative_to(ROOT)} includes {name}, which is above its layer")
    return not wrong


def passes(command: list[str | Path], folder: Path = ROOT) -> bool:
    result = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False)
    if result.returncode != 0:
        print(result.stdout.decode(errors="replace"), end="", flush=True)
    return result.returncode == 0


def mark_of(unit: Unit) -> Path:
    return CACHE / "lint" / unit.fingerprint()


def tidy(unit: Unit) -> bool:
    mark = mark_of(unit)
    clean = passes(["clang-tidy", "--quiet", unit.source, "--", *unit.flags], unit.folder)
    if clean and mark == mark_of(unit):  # Otherwise it was edited meanwhile.
        mark.parent.mkdir(parents=True, exist_ok=True)
        mark.touch()
    print(f"lint: {unit.source.relative_to(ROOT)}: {'clean' if clean else 'FAILED'}\n", end="", flush=True)
    return clean


def main(build: str, *names: str) -> int:
    files = [Path(name).resolve() for name in names] or all_files()
    for name, file in zip(names, files):
        if not project_file(file):
            print(f"lint: {name} is not a file of this project", file=sys.stderr)
            return 2
    cpp = [file for file in files if file.suffix in (".cpp", ".hpp")]
    scripts = [file for file in files if is_python(file)]

    results = [passes(["clang-format", "--dry-run", "--Werror", *cpp])] if cpp else []
    results += [passes(["mypy", "--check-untyped-defs", "--cache-dir", CACHE / "mypy", file]) for file in scripts]
    results += map(keeps_to_its_layer, cpp)
    units = choose_units(cpp, units_of(Path(build)))
    changed = [unit for unit in units if not mark_of(unit).exists()]
    with ThreadPoolExecutor(AT_ONCE) as pool:
        results += pool.map(tidy, changed)

    print(
        f"lint: {'passed' if all(results) else 'FAILED'}: the format and layers of {len(cpp)} files, the types of"
        f" {len(scripts)} scripts, and clang-tidy on {len(changed)} sources ({len(units) - len(changed)} more unchanged)"
    )
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
