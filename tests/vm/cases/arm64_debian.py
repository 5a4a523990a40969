"""At least 99% of the stacks in Debian's own binaries reach their thread's first function."""

import re
from collections import Counter

from harness.arm64 import ARM64, install_workload, paths_of
from harness.guest import Guest

KERNELS = ARM64
SECONDS = 10
LOADER = "ld-linux-aarch64.so.1"
# By command name. OpenSSL's assembly has no CFI, and Redis spends its time in the kernel.
LOADS = {
    "xz": "cat /usr/bin/* | xz -T2 -6 >/dev/null",
    "openssl": "while openssl speed -seconds 1 -bytes 8192 sha256 sha512 rsa2048 ecdhp256; do :; done",
    "sqlite3": "sqlite3 :memory: 'WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n)"
    " SELECT count(DISTINCT printf(\"%x\", i * 7919 % 99991)) FROM n'",
    "python3": "python3 -c 'import json, re\nwhile True: re.sub(\"[0-9]+\", \"\", json.dumps(dir(re)))'",
    "perl": "perl -e 'while (1) { my %h = map { $_ => \"x$_\" } 1..999; @a = sort values %h }'",
    "redis-server": "redis-server --port 0 --unixsocket /run/redis.sock --save '' & sleep 2;"
    " redis-benchmark -s /run/redis.sock -l -q -P 8 -t set,get,lpush,lpop,zadd",
}


def run(guest: Guest) -> None:
    guest.use_profd("waits.frequency = 0", stacks="unwind")
    install_workload(guest, "paths_signed", ["threaded"])

    def run_loads(seconds: int) -> None:
        for name, script in LOADS.items():
            guest.write("/run/load.sh", script)
            guest.start_unit(f"load-{name}", "bash /run/load.sh")
            guest.run(f"sleep {seconds}; systemctl stop load-{name}")

    # Under emulation, reading a file's rules takes longer than a sample waits for them.
    run_loads(SECONDS // 2)
    guest.run("threaded threaded 2000")

    # Stripped of its name, glibc's first function of a thread is known by where it leads.
    def thread_paths() -> list[str]:
        return [p for p in paths_of(guest.snapshot("warm.folded"), "threaded") if "thread_main " in p]

    thread_root = guest.wait_for("a thread's first function", thread_paths)[-1].split()[-1]
    guest.use_profd("waits.frequency = 0", stacks="unwind")
    run_loads(SECONDS)

    recording = guest.snapshot("debian.folded")
    entry = int(guest.run(f"od -An -tx8 -j24 -N8 /lib/{LOADER}"), 16)
    roots = "|".join(map(re.escape, (thread_root, f"{LOADER}+{entry:#x}")))
    whole = rf".* (__libc_start_main \S+|{roots})"
    cut: Counter[str] = Counter()
    total = 0
    for name in LOADS:
        paths = paths_of(recording, name)
        assert len(paths) >= 50, f"{len(paths)} samples of {name}"
        cut.update(f"{name}: {p.split()[-1]}" for p in paths if not re.fullmatch(whole, p))
        total += len(paths)
    print(f"{total - cut.total()} of {total} stacks are whole")
    assert cut.total() <= total // 100, cut.most_common(10)
