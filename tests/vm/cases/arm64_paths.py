"""Known call paths are exact: signed returns, signals, PLTs, the vdso, JIT code and Go."""

import re
from collections import Counter

from harness.arm64 import ARM64, install_workload, paths_of
from harness.guest import Guest

KERNELS = ARM64
C = r"(libc\.so\.6\+0x\w+|lfind)"
MAIN = f"main {C} __libc_start_main _start"
GENERATED = r"\S*(anon|jit|JIT)\S*"
# By the workload's mode. Every sample in the first function must have all the rest.
PATHS = {
    "plain": f"leaf compare {C} realigned variable plain {MAIN}",
    "signalled": rf"leaf on_signal \S+ await_signal signalled {MAIN}",
    "threaded": f"leaf thread_main {C} {C}",
    "coroutine": rf"leaf coroutine_main \S+",
    "vdso": f"__kernel_clock_gettime clock_gettime vdso {MAIN}",
    "library": f"labs(@plt)? library {MAIN}",
    "kernel": f"getppid kernel {MAIN}",
    "jit": f"leaf {GENERATED} {GENERATED} enter_generated jit {MAIN}",
    "assembly": f"leaf bare assembly {MAIN}",
    "deep": f"leaf (descend ){{60}}deep {MAIN}",
}
GO_MAIN = r"main\.main runtime\.main runtime\.goexit"
GO_PATHS = {
    "plain": rf"main\.leaf main\.outer {GO_MAIN}",
    "deep": rf"main\.leaf main\.outer (main\.descend ){{60}}{GO_MAIN}",
}


def expect(paths: list[str], pattern: str) -> None:
    in_leaf = Counter(path for path in paths if re.match(f"{pattern.split()[0]}( |$)", path))
    assert in_leaf.total() >= 10, f"too few samples for {pattern}: {Counter(paths).most_common(3)}"
    wrong = {path: count for path, count in in_leaf.items() if not re.fullmatch(pattern, path)}
    assert not wrong, f"of {in_leaf.total()}, these are not {pattern}: {wrong}"


def run(guest: Guest) -> None:
    assert "paca" in guest.run("cat /proc/cpuinfo")
    guest.use_profd("waits.frequency = 0", stacks="unwind")
    install_workload(guest, "paths_signed", [*PATHS, "spawning", "warm"])
    runs = {mode: (mode, path) for mode, path in PATHS.items()}
    for program in (guest.build / "workloads").glob("paths_arm64_go*"):
        named = {f"{program.name.rsplit('_')[-1]}_{mode}": (mode, path) for mode, path in GO_PATHS.items()}
        named.pop("go_deep", None)  # Debian 12's Go breaks the chain of frames when a stack grows.
        install_workload(guest, program.name, list(named))
        runs |= named
    guest.start_until_ready("warm", "warm vdso 600000")
    guest.wait_for_whole_stacks("warm")
    guest.run("systemctl stop warm")

    for name, (mode, _) in runs.items():
        guest.run(f"{name} {mode} 2000")
    guest.run("spawning spawning 5000")
    recording = guest.snapshot("paths.folded")
    for name, (_, pattern) in runs.items():
        expect(paths_of(recording, name), pattern)

    # A new thread's first instructions are those of its parent, whose callers are not its own.
    spawning = paths_of(recording, "spawning")
    rooted = rf"(.* )?({MAIN}|{C} {C})|_*clone|{C}"
    cut = [path for path in spawning if not re.fullmatch(rooted, path) and "ld-linux" not in path]
    assert len(spawning) > 50 and len(cut) <= len(spawning) // 50, Counter(cut)
