"""shop.py none|regex|lock|leak|upstream [PORT]: a threaded service, and its fault."""

import json
import os
import random
import re
import socket
import sys
import threading
import time

ORDER = {"items": [{"sku": f"sku-{n}", "price": n * 1.5} for n in range(150)]}


def suffers(fault: str) -> bool:
    return sys.argv[1] == fault and os.path.exists("incident")


class Coupons:
    PATTERN = re.compile(r"^(\w+-?)+$")

    def validate(self, code: str) -> bool:
        return self.PATTERN.match(code) is not None


class Prices:
    def __init__(self) -> None:
        self.lock = threading.Lock()

    def look_up(self) -> int:
        with self.lock:
            return 1

    def refresh(self) -> None:
        with self.lock:
            time.sleep(0.9)


class Sessions:
    def __init__(self) -> None:
        self.kept: list[bytes] = []

    def remember(self, size: int) -> None:
        self.kept.append(b"s" * size)


class Rates:
    def __init__(self, port: int) -> None:
        self.connection = socket.create_connection(("127.0.0.1", port))

    def fetch(self) -> bytes:
        self.connection.sendall(b"?")
        return self.connection.recv(1)


def render() -> None:
    json.loads(json.dumps(ORDER))


def serve(prices: Prices, sessions: Sessions) -> None:
    rates = Rates(int(sys.argv[2])) if sys.argv[1] == "upstream" else None
    while True:
        time.sleep(random.expovariate(50))
        Coupons().validate("a" * 18 + "!" if suffers("regex") else "spring-sale")
        prices.look_up()
        if rates:
            rates.fetch()
        if suffers("leak"):
            sessions.remember(200_000)
        render()


def main() -> None:
    prices, sessions = Prices(), Sessions()
    for _ in range(6):
        threading.Thread(target=serve, args=(prices, sessions), daemon=True).start()
    while True:
        time.sleep(0.05)
        if suffers("lock"):
            prices.refresh()


if __name__ == "__main__":
    main()
