"""An engineer who keeps `profctl ui` open, and asks it what the page would."""

import json
import re
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager

from rig import Profd, running

DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Page:
    def __init__(self, origin: str, token: str) -> None:
        self.origin = origin
        self.headers = {"Authorization": f"Bearer {token}"}
        self.views = 0

    def ask(self, route: str, request: object) -> dict[str, object]:
        body = json.dumps(request).encode()
        post = urllib.request.Request(f"{self.origin}/api/{route}", body, self.headers)
        with DIRECT.open(post, timeout=300) as answer:
            return dict(json.load(answer))

    def view(self) -> None:
        """The whole history and a minute of it, in turn."""
        request = {"window": {"last": "60s" if self.views % 2 else "86400s"}}
        self.ask("held", {})
        if not self.ask("browse", request).get("texts"):
            raise RuntimeError("the page has no names")
        if "coverage" not in self.ask("explain", request):
            raise RuntimeError("the page's findings have no coverage")
        self.views += 1


@contextmanager
def open_page(daemon: Profd) -> Iterator[Page]:
    log = daemon.directory / "ui.log"
    with running(daemon.ctl + ["ui", "--no-browser"], log) as process:
        while not (address := re.search(r"(http://\S+)/\?token=(\S+)\n", log.read_text())):
            if process.poll() is not None:
                raise RuntimeError(f"profctl ui did not start:\n{log.read_text()}")
            time.sleep(0.1)
        yield Page(address[1], address[2])
