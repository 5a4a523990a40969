"""Each incident: how it is staged, and what `explain` must say of it."""

import signal
import time
from collections.abc import Callable
from dataclasses import dataclass, field

import services
from stage import Stage

Step = Callable[[Stage], None]


def nothing(_: Stage) -> None:
    pass


@dataclass(frozen=True)
class Cause:
    """Functions are patterns for the whole name. None is not judged."""

    kind: str
    program: str
    process: str
    function: str | None
    holder: str | None = None


@dataclass(frozen=True)
class Incident:
    name: str
    cause: Cause
    start: Step
    # The other kinds that are true, by program.
    effects: dict[str, str] = field(default_factory=dict)
    begin: Step = nothing
    end: Step = nothing
    late: bool = False  # The services start after the daemon.
    lasting: bool = False  # It still goes on when explain is asked.


def psql(stage: Stage, *statements: str) -> None:
    commands = [f"--command={statement}" for statement in statements]
    stage.start("psql", *services.postgres_client(stage, "psql"), "-X", *commands)


def hold_row(stage: Stage) -> None:
    psql(stage, "BEGIN", "UPDATE pgbench_branches SET bbalance = 0", "SELECT pg_sleep(600)")


def search_accounts(stage: Stage) -> None:
    match = r"repeat((aid + n)::text, 40) ~ '(\d+)(\d+)\2\1$'"
    psql(stage, f"SELECT count(*) FROM pgbench_accounts, generate_series(1, 1000) n WHERE {match}")


def cancel_query(stage: Stage) -> None:
    stage.stop("psql", signal.SIGINT)


def scan_keys(stage: Stage) -> None:
    # Many scans of keys that fit in a CPU's cache. In one scan of a large table, the speed of
    # memory decides whether most of the time is in dictNext, and so what the right answer is.
    script = "for _ = 1, 2000 do redis.call('KEYS', 'session:*') end"
    stage.start("redis-cli", *services.REDIS_CLI, "-r", "-1", "EVAL", script, "0")


def restart_redis(stage: Stage) -> None:
    stage.stop("redis", signal.SIGTERM)
    time.sleep(2)
    services.redis_server(stage)


def py(function: str) -> str:
    return rf"py::{function}:.*/shop\.py"


def orders(method: str) -> str:
    return rf"shop\.Orders\.({method})"


SLOWED = "stall dip"
CLIENT = f"peer {SLOWED}"
# Debian's servers name only what they export, so each has a few right answers.
ROW_LOCK = "ProcSleep|LockAcquire(Extended)?|XactLockTableWait|LockTuple|heap_update"
REGEX = "pg_regexec|RE_compile_and_execute|textregexeq"
BANK_CYCLE = "transfer_funds|audit_accounts"

INCIDENTS = [
    Incident(
        "postgres_row_lock",
        Cause("lock", "postgres", "postgres", ROW_LOCK),
        services.postgres,
        {"postgres": SLOWED, "pgbench": CLIENT, "psql": "peer exit"},
        hold_row,
        cancel_query,
    ),
    Incident(
        "postgres_query",
        Cause("cpu", "postgres", "postgres", REGEX),
        services.postgres,
        {"pgbench": CLIENT, "psql": "peer exit"},
        search_accounts,
        cancel_query,
    ),
    Incident(
        "redis_keys",
        Cause("cpu", "redis", "redis-server", "keysCommand"),
        lambda stage: services.redis(stage, keys=1000),
        {"visitor": CLIENT, "redis-cli": "peer exit"},
        scan_keys,
        lambda stage: stage.stop("redis-cli"),
    ),
    Incident(
        "redis_restart",
        Cause("restart", "redis", "redis-server", ""),
        services.redis,
        {"redis": "dip", "visitor": SLOWED},
        restart_redis,
    ),
    Incident(
        "redis_stopped",
        Cause("stopped", "redis", "redis-server", None),
        services.redis,
        {"redis": SLOWED, "visitor": CLIENT},
        lambda stage: stage.send("redis", signal.SIGSTOP),
        lambda stage: stage.send("redis", signal.SIGCONT),
    ),
    Incident(
        "nginx_gzip",
        Cause("cpu", "nginx", "nginx", "deflate|ngx_output_chain|ngx_http_output_filter"),
        lambda stage: services.nginx(stage, "gzip"),
        {"visitor": CLIENT},
        late=True,
    ),
    Incident(
        "nginx_killed",
        Cause("exit", "nginx", "nginx", ""),
        lambda stage: services.nginx(stage, "http"),
        {"nginx": "dip", "visitor": SLOWED},
        lambda stage: stage.stop("nginx"),
    ),
    Incident(
        "python_regex",
        Cause("cpu", "shop", "python3", py("Coupons.validate")),
        lambda stage: services.python(stage, "shop", "regex"),
        {"shop": "lock"},
    ),
    Incident(
        "python_lock",
        Cause("lock", "shop", "python3", py("Prices.look_up")),
        lambda stage: services.python(stage, "shop", "lock"),
        {"shop": SLOWED},
    ),
    Incident(
        "python_upstream",
        Cause("peer", "shop", "python3", py("Rates.fetch")),
        services.shop_with_upstream,
        {"shop": SLOWED, "rates": SLOWED},
        late=True,
    ),
    Incident(
        "python_leak",
        Cause("memory", "shop", "python3", py("Sessions.remember")),
        lambda stage: services.python(stage, "shop", "leak"),
        {"shop": "cpu"},
        lasting=True,
    ),
    Incident(
        "java_monitor",
        Cause("lock", "orders", "java", orders("reserve"), orders("recount")),
        lambda stage: services.java(stage, "monitor"),
        {"orders": SLOWED},
        late=True,
    ),
    Incident(
        "java_gc",
        Cause("gc", "orders", "java", orders("rebuildCache")),
        lambda stage: services.java(stage, "garbage"),
        {"orders": "cpu stall"},
    ),
    Incident(
        "java_deadlock",
        Cause("deadlock", "orders", "java", orders("reserve|audit"), orders("reserve|audit")),
        lambda stage: services.java(stage, "deadlock"),
        {"orders": f"lock {SLOWED}"},
        lasting=True,
    ),
    Incident(
        "mutex_fsync",
        Cause("lock", "bank", "bank", "transfer_funds", "write_checkpoint"),
        lambda stage: services.native(stage, "bank", "bank", "checkpoint"),
        {"bank": f"disk cpu {SLOWED}"},
    ),
    Incident(
        "mutex_deadlock",
        Cause("deadlock", "bank", "bank", BANK_CYCLE, BANK_CYCLE),
        lambda stage: services.native(stage, "bank", "bank", "deadlock"),
        {"bank": f"lock {SLOWED}"},
        lasting=True,
    ),
    Incident(
        "disk_stall",
        Cause("disk", "bank", "bank", "append_journal"),
        lambda stage: services.native(stage, "bank", "bank", "sync"),
        {"bank": f"cpu {SLOWED}"},
    ),
    Incident(
        "full_pipe",
        Cause("pipe", "collector", "collector", "emit_record", "upload_batch"),
        services.pipeline,
        {"collector": SLOWED, "shipper": SLOWED},
    ),
    Incident(
        "unix_peer",
        Cause("peer", "gateway", "gateway", "ask_permission", "query_directory"),
        services.gateway,
        {"gateway": SLOWED, "authd": SLOWED},
        lasting=True,
    ),
    Incident(
        "memmove",
        Cause("cpu", "indexer", "indexer", "insert_sorted"),
        lambda stage: services.native(stage, "indexer", "compute", "shift"),
        late=True,
        lasting=True,
    ),
    Incident(
        "noisy_neighbour",
        Cause("noisy_neighbour", "transcoder", "transcoder", "encode_frames"),
        lambda stage: services.native(stage, "search", "compute", "serve"),
        {"transcoder": "cpu exit", "search": SLOWED},
        lambda stage: services.native(stage, "transcoder", "compute", "hog"),
        lambda stage: stage.stop("transcoder"),
    ),
    Incident(
        "process_storm",
        Cause("process_storm", "mirror", "bash", None),
        services.mirror,
        {"mirror": "cpu", "mirror-check": "cpu"},
    ),
    Incident(
        "crash",
        Cause("exit", "search", "search", ""),
        lambda stage: services.native(stage, "search", "compute", "crash"),
        {"search": "dip"},
    ),
]
