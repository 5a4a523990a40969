"""The services of the drill, each with its ordinary load."""

import os
import shutil
import socket
from pathlib import Path

from stage import PROGRAMS, Stage

PYTHON = "/usr/bin/python3"
REDIS_CLI = ("redis-cli", "-s", "redis.sock")
NGINX = """daemon off; pid nginx.pid; error_log stderr; events {}
http {
  access_log off; default_type text/plain;
  client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp;
  uwsgi_temp_path tmp; scgi_temp_path tmp;
  gzip on; gzip_types text/plain; gzip_comp_level 6; gzip_http_version 1.0;
  server { listen unix:nginx.sock; root .; }
}
"""
PAYMENT = r"""\set aid random(1, 100000)
\set pause random(1, 80)
BEGIN;
UPDATE pgbench_accounts SET abalance = abalance + 1 WHERE aid = :aid;
SELECT sum(abalance) FROM pgbench_accounts WHERE aid BETWEEN :aid AND :aid + 1000;
UPDATE pgbench_branches SET bbalance = bbalance + 1 WHERE bid = 1;
END;
\sleep :pause ms
"""


def native(stage: Stage, name: str, program: str, mode: str, *fds: int) -> None:
    """Hands the descriptors over, since an end that two processes have open has no holder."""
    stage.start(name, stage.alias(name, program), mode, *map(str, fds), fds=fds)
    for fd in fds:
        os.close(fd)


def python(stage: Stage, name: str, *arguments: str) -> None:
    stage.start(name, PYTHON, PROGRAMS / f"{name}.py", *arguments)


def periodic(stage: Stage, name: str, seconds: int, times: int, *command: str | Path) -> None:
    stage.start(name, "bash", PROGRAMS / "every.sh", str(seconds), str(times), *command)


def background(stage: Stage) -> None:
    native(stage, "metrics", "compute", "noise")
    python(stage, "mailer")
    periodic(stage, "rotate", 7, 1, stage.alias("logpack", "gzip"), "-c", "log.txt")


def java(stage: Stage, fault: str) -> None:
    heap = ["-XX:+UseG1GC", "-Xms128m", "-Xmx128m", "-XX:+AlwaysPreTouch", "-XX:-UsePerfData"]
    stage.start("orders", "java", *heap, "-cp", stage.built, "shop.Orders", fault)


def shop_with_upstream(stage: Stage) -> None:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        fd = listener.fileno()
        stage.start("rates", PYTHON, PROGRAMS / "rates.py", str(fd), fds=[fd])
        python(stage, "shop", "upstream", str(listener.getsockname()[1]))


def pipeline(stage: Stage) -> None:
    reader, writer = os.pipe()
    native(stage, "shipper", "relay", "ship", reader)
    native(stage, "collector", "relay", "emit", writer)


def gateway(stage: Stage) -> None:
    pairs = [socket.socketpair() for _ in range(4)]
    native(stage, "authd", "relay", "answer", *(pair[0].detach() for pair in pairs))
    native(stage, "gateway", "relay", "ask", *(pair[1].detach() for pair in pairs))


def mirror(stage: Stage) -> None:
    stage.alias("mirror-check", "cksum")
    stage.start("mirror", "bash", PROGRAMS / "mirror.sh")


def redis_server(stage: Stage) -> None:
    options = ["--port", "0", "--unixsocket", "redis.sock", "--save", ""]
    stage.start("redis", "redis-server", *options, "--enable-debug-command", "local")
    stage.wait_for("redis", lambda: stage.attempt(*REDIS_CLI, "PING"))
    stage.run(*REDIS_CLI, "RPUSH", "scores", *(str(n * 7919 % 3001) for n in range(3000)))


def redis(stage: Stage, keys: int = 0) -> None:
    redis_server(stage)
    stage.run(*REDIS_CLI, "DEBUG", "POPULATE", str(keys))
    python(stage, "visitor", "redis")


def nginx_server(stage: Stage) -> None:
    (stage.directory / "nginx.conf").write_text(NGINX)
    stage.start("nginx", "/usr/sbin/nginx", "-p", stage.directory, "-c", "nginx.conf")
    stage.wait_for("nginx", (stage.directory / "nginx.sock").exists)


def nginx(stage: Stage, requests: str) -> None:
    nginx_server(stage)
    python(stage, "visitor", requests)


def postgres_tool(name: str) -> Path:
    return max(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))


def postgres_client(stage: Stage, name: str) -> list[str | Path]:
    return [postgres_tool(name), "-h", stage.directory / "db", "-p", "5432", "-U", "postgres"]


def postgres(stage: Stage) -> None:
    data = stage.directory / "db"
    data.mkdir()
    shutil.chown(data, "postgres")
    stage.run(postgres_tool("initdb"), "--no-sync", "--no-locale", data, user="postgres")
    settings = ["listen_addresses=", "port=5432", "fsync=off", "autovacuum=off", "jit=off"]
    server = [postgres_tool("postgres"), "-D", data, "-k", data]
    stage.start("postgres", *map(str, server), *(f"--{s}" for s in settings), user="postgres")
    stage.wait_for("postgres", lambda: stage.attempt(*postgres_client(stage, "pg_isready")))
    pgbench = postgres_client(stage, "pgbench")
    stage.run(*pgbench, "-i", "postgres")
    (stage.directory / "payment.sql").write_text(PAYMENT)
    load = ["-n", "-c", "8", "-T", "1000000", "-f", "payment.sql", "postgres"]
    stage.start("pgbench", *pgbench, *load)


def steady(stage: Stage) -> None:
    background(stage)
    postgres(stage)
    redis_server(stage)
    nginx_server(stage)
    for kind in "redis", "http":
        stage.start(f"{kind}-visitor", PYTHON, PROGRAMS / "visitor.py", kind, "bursty")
    python(stage, "shop", "none")
    java(stage, "none")
    periodic(stage, "archive", 60, 1, stage.alias("archiver", "gzip"), "-9c", *["log.txt"] * 8)
    periodic(stage, "probe", 20, 30, stage.alias("prober", "cksum"), "page.txt")
    copy = ["if=log.txt", "of=backup", "bs=64k", "oflag=sync", "status=none"]
    periodic(stage, "backup", 45, 1, stage.alias("backer", "dd"), *copy)
    periodic(stage, "digest", 300, 1, PYTHON, PROGRAMS / "mailer.py", "2")
    stage.cast["mailer.py"] = "mailer"
