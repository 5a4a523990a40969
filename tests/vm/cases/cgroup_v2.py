"""--unit, --cgroup, --container and perf's --sort cgroup, for cgroups that are gone."""

from harness.guest import Guest

# Cgroups as each runtime names them, by a program that will run there.
CONTAINERS = {
    "docker": "/system.slice/docker-{}.scope",
    "dockerfs": "/docker/{}",
    "containerd": "/kubepods.slice/kubepods-pod1.slice/cri-containerd-{}.scope",
    "crio": "/kubepods.slice/kubepods-pod2.slice/crio-{}.scope",
    "podman": "/machine.slice/libpod-{}.scope/container",
}
IDS = {name: f"{0xC0FFEE00 + number:x}" * 8 for number, name in enumerate(CONTAINERS)}


def run_in_cgroup(guest: Guest, root: str, path: str, program: str) -> None:
    guest.run(
        f"mkdir -p {root}{path}; (echo $BASHPID >{root}{path}/cgroup.procs; exec {program} 400);"
        f"cd {root}; rmdir -p --ignore-fail-on-non-empty {path[1:]} || ! test -e {path[1:]}"
    )


def selected(guest: Guest, arguments: str) -> set[str]:
    """The loads that pass a filter."""
    samples = guest.snapshot("filtered.folded", arguments).samples()
    return {sample.comm for sample in samples if sample.runs("hot_a")}


def check(guest: Guest, root: str) -> None:
    """`root` is the hierarchy that containers are made in."""
    older = guest.alias("spin_a", "older")
    guest.start_until_ready("older", f"{older} 600000", "-p CPUQuota=20%")
    guest.start_profd()
    guest.run(f"systemd-run --quiet --wait --unit api {guest.alias('spin_a', 'api')} 500")
    for name, form in CONTAINERS.items():
        run_in_cgroup(guest, root, form.format(IDS[name]), guest.alias("spin_a", name))
    guest.run("systemctl stop older")

    assert selected(guest, "--unit api") == {"api"}
    assert selected(guest, "--unit older.service") == {"older"}
    assert selected(guest, "--cgroup /kubepods.slice") == {"containerd", "crio"}
    for name in CONTAINERS:
        assert selected(guest, f"--container {IDS[name][:12]}") == {name}

    report = guest.snapshot("all.data").perf(
        "report", "--stdio", "--no-children", "-g", "none", "-w", "10,16,200", "--sort", "comm,cgroup"
    )
    rows = {tuple(line.split()[1:]) for line in report.splitlines()}
    paths = {name: form.format(IDS[name]) for name, form in CONTAINERS.items()}
    paths |= {name: f"/system.slice/{name}.service" for name in ("api", "older")}
    assert rows >= set(paths.items()), report


def run(guest: Guest) -> None:
    check(guest, "/sys/fs/cgroup")
