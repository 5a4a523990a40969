"""Judges stacks by their outermost frame, as perf reads it, without asking profd."""

import functools
import re
import struct
from collections import Counter, defaultdict
from pathlib import Path

from rig import output_of

# Go's scheduler starts a stack afresh at each of these.
GO_ROOTS = re.compile(r"runtime\.(goexit|mstart|rt0_go|mcall|morestack)(\.abi0)?")
# What follows the call of a thread's function in glibc's clone: mov %rax,%rdi; mov $60,%eax.
AFTER_THREAD = bytes.fromhex("4889c7b83c000000")
FRAME = re.compile(r"\s+([0-9a-f]+) (.*) \((.*)\)")


@functools.cache
def read_elf(path: str) -> tuple[bytes, int]:
    """A file's bytes, and the offset of its entry point."""
    data = Path(path).read_bytes()
    entry, headers = struct.unpack_from("<QQ", data, 24)
    for index in range(struct.unpack_from("<H", data, 56)[0]):
        header = headers + 56 * index
        kind, _, offset, address, _, size = struct.unpack_from("<IIQQQQ", data, header)
        if kind == 1 and entry != 0 and address <= entry < address + size:
            return data, entry - address + offset
    return data, len(data)


@functools.cache
def is_thread_entry(offset: int, symbol: str, path: str) -> bool:
    if GO_ROOTS.fullmatch(symbol):
        return True
    if not Path(path).is_file():
        return False
    data, entry = read_elf(path)
    length = 64 if "ld-linux" in path else 40
    return entry <= offset < entry + length or data.startswith(AFTER_THREAD, offset)


def count_stacks(recording: Path) -> dict[str, Counter[str]]:
    """By thread name: samples that are "whole", "cut", or "kernel" with no user frame at all."""
    script = ["perf", "script", "--no-inline", "--max-stack", "2048", "-F", "comm,ip,sym,dso"]
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for sample in output_of(script + ["-i", str(recording)]).strip().split("\n\n"):
        name, *frames = sample.splitlines()
        root = FRAME.fullmatch(frames[-1]) if frames else None
        if root is not None and int(root[1], 16) >> 63:
            verdict = "kernel"
        elif root is not None and is_thread_entry(int(root[1], 16), root[2], root[3]):
            verdict = "whole"
        else:
            verdict = "cut"
        counts[name.strip()][verdict] += 1
    return counts
