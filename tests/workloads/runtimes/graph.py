"""Usage: graph.py SCENE LIBRARY. A known call graph, for any CPython from 3.8 on.

The names that tests look for begin with do_. Each thread that they ask about prints "ROLE ID".
"""

import asyncio
import ctypes
import itertools
import os
import sys
import threading
import time
from typing import Any, Callable, Dict, Iterator, NoReturn

SECRET = "".join(reversed("a7f3-terces-detnalp"))
bridge = ctypes.CDLL(sys.argv[2])


def announce(role: str) -> None:
    set_name = 15
    ctypes.CDLL(None).prctl(set_name, role.encode())
    os.write(1, f"{role} {threading.get_native_id()}\n".encode())


def start(role: str, step: Callable[[], object]) -> None:
    def repeat() -> NoReturn:
        announce(role)
        while True:
            step()

    threading.Thread(target=repeat, daemon=True).start()


def do_leaf(password: str = SECRET) -> int:
    total = len(password)
    for number in range(4000):
        total += number * number  # The hot line.
    return total


class Shop:
    def do_method(self) -> None:
        do_leaf()


def do_plain() -> None:
    Shop().do_method()


def do_yield() -> Iterator[int]:
    for _ in range(4):
        yield do_leaf()


def do_generator() -> None:
    sum(do_yield())


async def do_task() -> None:
    for _ in range(4):
        await do_await()


async def do_await() -> None:
    await asyncio.sleep(0)
    do_leaf()


def do_asyncio() -> None:
    asyncio.run(do_task())


def do_callback() -> None:
    do_leaf()


callback = ctypes.CFUNCTYPE(None)(do_callback)


def do_c() -> None:
    bridge.do_native(callback)


def do_deep(depth: int = 40) -> None:
    if depth == 0:
        do_leaf()
    else:
        do_deep(depth - 1)


generations = itertools.count()


def do_churn() -> None:
    """Code that never runs takes the memory of code that has just run. The thread is named after
    what runs."""
    number = next(generations)
    announce(f"gen{number}")
    for kind in ("gen", "never"):
        names: Dict[str, Any] = {"do_leaf": do_leaf}
        source = f"def do_{kind}{number}():\n for _ in range(40): do_leaf()"
        exec(compile(source, f"<{kind}{number}>", "exec"), names)
        if kind == "gen":
            names[f"do_gen{number}"]()
        names.clear()


def do_sleep() -> None:
    time.sleep(1000)


def do_hold() -> None:
    ctypes.PyDLL(None).sleep(1000)  # It keeps the GIL.


def do_want() -> None:
    time.sleep(0.01)


def busy() -> None:
    if os.fork() == 0:
        announce("forked")
        while True:
            do_plain()
    for role in ("plain", "generator", "asyncio", "c", "deep", "churn", "sleep"):
        start(role, globals()[f"do_{role}"])


def gil() -> None:
    start("waiter", do_want)
    time.sleep(1)
    start("holder", do_hold)


def simple() -> None:
    start("plain", do_plain)


def stale() -> None:
    """The names of running functions point at secrets, as stale pointers might."""
    texts = [SECRET * 11 + str(number) for number in range(100)]
    as_bytes, raw = SECRET.encode(), ctypes.create_string_buffer(SECRET.encode() * 8)
    targets = [id(as_bytes), ctypes.addressof(raw), id(texts[50])]
    steps = []
    for number in range(len(targets)):
        names: Dict[str, Any] = {"do_leaf": do_leaf}
        exec(f"def victim{number}():\n while True: do_leaf()", names)
        steps.append(names[f"victim{number}"])
    for step, target in zip(steps, targets):
        words = (ctypes.c_size_t * 20).from_address(id(step.__code__))
        for index, word in enumerate(words):
            if word in (id(step.__name__), id(step.__qualname__)):
                words[index] = target
    del texts[10:90]
    for step in steps:
        start("stale", step)
    threading.Event().wait()


print("ready", flush=True)
{scene.__name__: scene for scene in (busy, gil, simple, stale)}[sys.argv[1]]()
threading.Event().wait()
