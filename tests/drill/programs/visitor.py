"""visitor.py redis|http|gzip [bursty]: clients that come at varying rates, and reconnect."""

import os
import random
import socket
import sys
import threading
import time
from contextlib import suppress


def ask_redis() -> None:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect("redis.sock")
        connection.sendall(b"SORT scores LIMIT 0 1\r\n")
        connection.recv(4096)


def ask_nginx() -> None:
    large = sys.argv[1] == "gzip" and os.path.exists("incident")
    page = "export.txt" if large else "page.txt"
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect("nginx.sock")
        connection.sendall(f"GET /{page} HTTP/1.0\r\nAccept-Encoding: gzip\r\n\r\n".encode())
        while connection.recv(1 << 16):
            pass


class Visitors:
    rate = 25.0

    def visit(self) -> None:
        while True:
            time.sleep(random.expovariate(self.rate))
            with suppress(OSError):
                (ask_redis if sys.argv[1] == "redis" else ask_nginx)()

    def vary(self) -> None:
        while True:
            burst = "bursty" in sys.argv and random.random() < 0.05
            self.rate = 70 if burst else random.uniform(15, 35)
            time.sleep(random.uniform(0.5, 2 if burst else 4))


if __name__ == "__main__":
    visitors = Visitors()
    for _ in range(4):
        threading.Thread(target=visitors.visit, daemon=True).start()
    visitors.vary()
