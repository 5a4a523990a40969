"""Usage: leaf_counts.py hotspot|samply FILE

Prints "PID BINARY COUNT" for the leaves of the samples that a reader finds, and "PID all COUNT".
"""

import glob
import gzip
import json
import os
import struct
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator

LOCATION, SYMBOL, STRING, SAMPLE = 3, 4, 5, 13


def hotspot(path: str) -> Iterator[tuple[int, str]]:
    (parser,) = glob.glob("/usr/lib/*/libexec/hotspot-perfparser")
    stream = subprocess.check_output([parser, "--input", path])
    strings: dict[int, str] = {}
    binaries: dict[int, int] = {}
    parents: dict[int, int] = {}
    position = len(b"QPERFSTREAM\0") + 4
    while position < len(stream):
        (size,) = struct.unpack_from("<I", stream, position)
        kind, body = stream[position + 4], stream[position + 5 : position + 4 + size]
        position += 4 + size
        if kind == STRING:
            strings[struct.unpack_from(">i", body)[0]] = body[8:].decode(errors="replace")
        elif kind == SYMBOL:
            location, _, binary = struct.unpack_from(">iii", body)
            binaries[location] = binary
        elif kind == LOCATION:
            location, *_, parent = struct.unpack_from(">iQiIiii", body)
            parents[location] = parent
        elif kind == SAMPLE:
            pid, _, _, _, depth, location = struct.unpack_from(">IIQIIi", body)
            while depth and location >= 0 and location not in binaries:
                location = parents[location]
            yield pid, strings.get(binaries.get(location, -1), "unknown")


def samply(path: str) -> Iterator[tuple[int, str]]:
    output = path + ".json.gz"
    subprocess.run(["samply", "import", "--save-only", "-o", output, path], check=True)
    with gzip.open(output) as file:
        profile = json.load(file)
    for thread in profile["threads"]:
        for stack in thread["samples"]["stack"]:
            function = thread["frameTable"]["func"][thread["stackTable"]["frame"][stack]]
            resource = thread["funcTable"]["resource"][function]
            library = thread["resourceTable"]["lib"][resource] if resource >= 0 else None
            name = "unknown" if library is None else profile["libs"][library]["name"]
            yield int(float(thread["pid"])), name


counts: Counter[tuple[int, str]] = Counter()
for process, leaf in {"hotspot": hotspot, "samply": samply}[sys.argv[1]](sys.argv[2]):
    counts.update([(process, os.path.basename(leaf)), (process, "all")])
print("pid binary count")
for (process, leaf), count in sorted(counts.items()):
    print(process, leaf, count)
