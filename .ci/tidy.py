"""clang-tidy, made affordable.

Most of its time goes into library headers, so the sources of a folder are checked as one unit.
Only a pass of such a unit is believed: a file that it complains about is checked again alone,
since two files may clash in their private names. Passes are cached by content.
"""

import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

TIDY = "clang-tidy-19"
# Warnings are the compiler's job. Templates are checked where they are instantiated.
EXTRA_FLAGS = ("-w", "-ferror-limit=0", "-fdelayed-template-parsing")
BPF_FLAGS = ("--target=bpf", "-g", "-idirafter/usr/include/x86_64-linux-gnu")
INCLUDE = re.compile(rb'^\s*#\s*include\s*"([^"]+)"', re.MULTILINE)


@dataclass(frozen=True)
class Source:
    path: Path
    flags: tuple[str, ...]

    def inputs(self) -> set[Path]:
        """The file and the project's own and generated headers that it includes."""
        folders = [Path(flag[2:]) for flag in self.flags if flag.startswith("-I")]
        folders += [Path(flag[8:]) for flag in self.flags if flag.startswith("-isystem")]
        found = {self.path}
        pending = [self.path]
        while pending:
            path = pending.pop()
            for name in included_by(path):
                candidates = (folder / name for folder in [path.parent, *folders])
                header = next((each.resolve() for each in candidates if each.is_file()), None)
                if header and header not in found:
                    found.add(header)
                    pending.append(header)
        return found


@functools.cache
def included_by(path: Path) -> list[str]:
    return [name.decode() for name in INCLUDE.findall(path.read_bytes())]


@functools.cache
def digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def prepare_build(root: Path) -> Path:
    """A build directory whose compile commands and generated headers are up to date."""
    with_tests = [tests.parent for tests in root.glob("build*/tests")]
    newest = max(with_tests, key=lambda path: path.stat().st_mtime, default=root / "build-release")
    build = Path(os.environ.get("PROFD_BUILD_DIR") or newest).resolve()
    if not (build / "build.ninja").exists():
        build = root / "build-release"
        subprocess.run(["cmake", "--preset=release"], cwd=root, check=True)
    ninja = ["ninja", "--quiet", "-C", str(build)]
    subprocess.run([*ninja, "build.ninja"], check=True, stdout=subprocess.DEVNULL)
    outputs = subprocess.check_output([*ninja, "-t", "targets", "rule", "CUSTOM_COMMAND"], text=True)
    if headers := [name for name in outputs.splitlines() if name.endswith((".h", ".inc"))]:
        subprocess.run(ninja + headers, check=True, stdout=subprocess.DEVNULL)
    return build


def compiled_sources(build: Path) -> dict[Path, Source]:
    """Each source with those of its flags that decide what the code means."""
    sources: dict[Path, Source] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"].replace("-isystem ", "-isystem"))
        flags = [word for word in words if word.startswith(("-I", "-isystem", "-D", "-std="))]
        file = Path(entry["file"])
        for name in included_by(file) if file.parent.name == "Unity" else [str(file)]:
            path = Path(name).resolve()
            sources.setdefault(path, Source(path, tuple(f for f in flags if f != "-DNDEBUG")))
    return sources


def select(root: Path, files: list[Path], compiled: dict[Path, Source]) -> list[Source]:
    """The sources to check, so that each of the headers among `files` is seen too."""
    includes = tuple(f"-I{root / folder}" for folder in (".", "tests", "tests/workloads"))

    def source_for(path: Path) -> Source:
        language: tuple[str, ...] = () if path.suffix == ".c" else ("-xc++", "-std=gnu++20")
        if path.parent.name == "bpf":
            language = BPF_FLAGS
        return compiled.get(path) or Source(path, language + includes)

    sources = [source_for(path) for path in files if path.suffix != ".h"]
    seen = {path for source in sources for path in source.inputs()}
    for header in files:
        if header not in seen:
            users = (source for source in compiled.values() if header in source.inputs())
            sources.append(next(users, source_for(header)))
            seen |= sources[-1].inputs()
    return sources


def cache_key(source: Source, root: Path, build: Path, version: str) -> str:
    """The same in every checkout and build directory."""
    folders = [folder for folder in source.path.parents if folder.is_relative_to(root)]
    configs = [folder / ".clang-tidy" for folder in folders if (folder / ".clang-tidy").exists()]
    parts = [version, str(source.path), *EXTRA_FLAGS]
    parts += [flag for flag in source.flags if flag.startswith(("-D", "-std="))]
    parts += sorted(digest(path) for path in [*source.inputs(), *configs])
    text = "\n".join(parts).replace(str(build), "BUILD").replace(str(root), "ROOT")
    return hashlib.sha256(text.encode()).hexdigest()


def check_unit(unit: list[Source], stamps: dict[Source, Path]) -> bool:
    *others, last = unit
    command = [TIDY, "--quiet", str(last.path), "--", *last.flags, *EXTRA_FLAGS]
    command += [word for source in others for word in ("-include", str(source.path))]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if result.returncode == 0:
        for source in unit:
            stamps[source].touch()
        return True
    if not others:
        print(result.stdout or result.stderr, end="", flush=True)
        return False
    blamed = set(re.findall(r"^(.+?):\d+:\d+: error:", result.stdout, re.MULTILINE))
    alone = [source for source in unit if str(source.path) in blamed] or unit
    rest = [source for source in unit if source not in alone]
    retries = [[source] for source in alone] + ([rest] if rest else [])
    return all([check_unit(retry, stamps) for retry in retries])


def check(root: Path, files: list[Path], cache: Path) -> bool:
    build = prepare_build(root)
    version = subprocess.check_output([TIDY, "--version"], text=True).splitlines()[0]
    sources = select(root, files, compiled_sources(build))
    cache.mkdir(parents=True, exist_ok=True)
    stamps = {source: cache / cache_key(source, root, build, version) for source in sources}
    stale = [source for source in sources if not stamps[source].exists()]
    print(f"clang-tidy: {len(stale)} of {len(sources)} files to check", flush=True)

    units: dict[tuple[Path, tuple[str, ...]], list[Source]] = defaultdict(list)
    for source in stale:
        # C files are whole programs, and small.
        place = source.path.parent if source.path.suffix == ".cc" else source.path
        units[place, source.flags].append(source)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        largest_first = sorted(units.values(), key=len, reverse=True)
        return all(list(pool.map(lambda unit: check_unit(unit, stamps), largest_first)))
