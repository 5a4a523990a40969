#!/usr/bin/env python3
"""Tests profd in a Debian guest under QEMU. See README.md."""

import argparse
import importlib
import shutil
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from subprocess import check_output

sys.dont_write_bytecode = True
from harness.guest import Guest
from harness.machine import KERNELS, GuestLost, Machine, architecture_of
from harness.package import SOURCE, WORKLOADS, build_package, provision

HERE = Path(__file__).resolve().parent
USUAL_KERNELS = ("6.1", "6.12")


@dataclass
class Case:
    name: str
    purpose: str
    run: Callable[[Guest], None]
    full: bool
    kernel_arguments: str
    kernels: tuple[str, ...]


def load_cases() -> list[Case]:
    """In the order that needs the fewest boots."""
    cases = []
    for path in (HERE / "cases").glob("[a-z]*.py"):
        module = importlib.import_module(f"cases.{path.stem}")
        full = getattr(module, "FULL", False)
        arguments = getattr(module, "KERNEL_ARGUMENTS", "")
        kernels = getattr(module, "KERNELS", USUAL_KERNELS)
        cases.append(Case(path.stem, str(module.__doc__), module.run, full, arguments, kernels))
    return sorted(cases, key=lambda case: (case.kernel_arguments, case.full, case.name))


def parse_arguments(cases: list[Case]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("cases", nargs="*", metavar="CASE", help="run only these")
    add("--build", type=Path, default=SOURCE / "build-release", help="a build with tests")
    add("--kernel", choices=KERNELS, default="6.1")
    add("--full", action="store_true", help="add the slow cases")
    add("--list", action="store_true", help="describe the cases")
    add("--artifacts", type=Path, help="for logs and snapshots (default: BUILD/vm-KERNEL)")
    add("--keep", type=Path, metavar="DIR", help="leave the guest paused in DIR, or resume it")
    add("--exec", metavar="SCRIPT", help="with --keep: run this in the guest, and no case")
    add("--stop", action="store_true", help="with --keep: end the guest")
    options = parser.parse_args()
    if unknown := set(options.cases) - {case.name for case in cases}:
        parser.error(f"no such case: {', '.join(sorted(unknown))}; see --list")
    if (options.exec or options.stop) and not options.keep:
        parser.error("--exec and --stop need --keep")
    if not (options.list or options.exec or options.stop):
        workloads = WORKLOADS[architecture_of(options.kernel)]
        for name in ["bin/profd", "bin/profctl"] + [f"workloads/{name}" for name in workloads]:
            if not (options.build / name).exists():
                parser.error(f"{options.build / name} is missing: build it, or use --build")
    return options


def run_case(case: Case, guest: Guest) -> str | None:
    """Why it failed, if it did."""
    try:
        guest.run("rm -f cursor; journalctl -n 1 --cursor-file cursor")
        try:
            case.run(guest)
        except Exception:
            guest.afterwards("systemctl stop profd")
            raise
        finally:
            if guest.machine.booted_with() is not None:
                guest.clean_up()
                (guest.artifacts / "journal.log").write_text(guest.journal())
    except Exception:
        return traceback.format_exc()
    return None


def run_cases(cases: list[Case], machine: Machine, build: Path, artifacts: Path) -> int:
    setup = artifacts / "setup"
    shutil.rmtree(setup, ignore_errors=True)
    package = build_package(build, setup)
    provisioned = False
    failed = 0
    for case in cases:
        if machine.booted_with() != case.kernel_arguments:
            machine.reset_disk()
            machine.boot(case.kernel_arguments)
            provisioned = False
        if not provisioned:
            provision(Guest(machine, build, package, setup))
        shutil.rmtree(artifacts / case.name, ignore_errors=True)
        began = time.monotonic()
        guest = Guest(machine, build, package, artifacts / case.name)
        failure = run_case(case, guest)
        provisioned = guest.still_installed
        print(f"{'FAIL' if failure else 'PASS'} {case.name} ({time.monotonic() - began:.0f} s)")
        if failure:
            failed += 1
            print(f"{failure}Logs and snapshots: {artifacts / case.name}\n")
        sys.stdout.flush()
    print(f"{len(cases) - failed} passed, {failed} failed")
    return 1 if failed else 0


def run_script(script: str, machine: Machine) -> int:
    if machine.booted_with() is None:
        machine.reset_disk()
        machine.boot("")
    reply = machine.execute(script)
    sys.stdout.buffer.write(reply.output)
    sys.stderr.write(reply.errors)
    return reply.status


def main() -> int:
    cases = load_cases()
    options = parse_arguments(cases)
    if options.list:
        for case in cases:
            print(f"{case.name:20}{'--full' if case.full else '':8}{case.purpose}")
        return 0
    if options.cases:
        cases = [case for case in cases if case.name in options.cases]
    else:
        cases = [c for c in cases if options.kernel in c.kernels and (options.full or not c.full)]

    build_image = [str(HERE / "build-image.sh"), architecture_of(options.kernel)]
    image = Path(check_output(build_image, text=True).strip())
    folder = (options.keep or Path(tempfile.mkdtemp(prefix="profd-vm-"))).resolve()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    machine = Machine(image, options.kernel, folder, outlive=bool(options.keep))
    if options.stop:
        machine.cut_power()
        return 0
    if machine.booted_with() is not None:
        machine.control("cont")
    artifacts = (options.artifacts or options.build / f"vm-{options.kernel}").resolve()
    artifacts.mkdir(parents=True, exist_ok=True)
    try:
        if options.exec:
            return run_script(options.exec, machine)
        return run_cases(cases, machine, options.build.resolve(), artifacts)
    except GuestLost as error:
        print(f"FAIL: {error}\nThe guest's console: {artifacts / 'console.log'}")
        return 1
    finally:
        if machine.console.exists():
            shutil.copy(machine.console, artifacts)
        if not options.keep:
            machine.cut_power()
            shutil.rmtree(folder)
        elif machine.booted_with() is not None:
            machine.control("stop")


if __name__ == "__main__":
    sys.exit(main())
