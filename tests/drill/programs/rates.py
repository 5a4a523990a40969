"""rates.py FD: a TCP server that is slow, without being busy, in an incident."""

import os
import socket
import sys
import threading
import time


def answer(connection: socket.socket) -> None:
    while connection.recv(1):
        if os.path.exists("incident"):
            time.sleep(0.7)
        connection.sendall(b"1")


if __name__ == "__main__":
    listener = socket.socket(fileno=int(sys.argv[1]))
    while True:
        threading.Thread(target=answer, args=(listener.accept()[0],), daemon=True).start()
