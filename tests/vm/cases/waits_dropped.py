"""A TCP client whose request its own host once dropped waits for an answer, and is not idle."""

from harness.guest import Guest
from harness.waits import UNLIMITED, Wait, play, wait_for_passes, wait_for_threads

CLIENT = b"""
import os, socket, subprocess
listener = socket.create_server(("127.0.0.1", 0))
client = socket.create_connection(listener.getsockname())
server, _ = listener.accept()
subprocess.run("tc qdisc add dev lo root pfifo limit 0".split(), check=True)
client.send(b"request")
subprocess.run("tc qdisc del dev lo root".split(), check=True)
server.recv(7)
print(f"waiter {os.getpid()}\\nready", flush=True)
client.recv(1)
"""


def run(guest: Guest) -> None:
    guest.use_profd(UNLIMITED, stacks="unwind")
    guest.afterwards("rm /run/client.py")
    guest.write("/run/client.py", CLIENT)
    tid = play(guest, "client", "python3 /run/client.py", "-p PrivateNetwork=yes")["waiter"]
    # The kernel has counted the request's 7 bytes more than once.
    sockets = guest.run(f"nsenter --target {tid} --net ss --tcp --info")
    assert "bytes_sent:" in sockets and "bytes_sent:7 " not in sockets, sockets

    wait_for_threads(guest, {tid: Wait("network")}, "--unit client")
    wait_for_passes(guest, 20)
    top = guest.profctl("top --waits --last 1s --unit client")["top"]
    assert top["rows"] and not top.get("idle_threads"), top
