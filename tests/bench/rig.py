"""Builds the programs, makes hosts out of network namespaces, and starts daemons on them."""

from __future__ import annotations

import os
import select
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

PROJECT = Path(__file__).resolve().parents[2]
DEFAULT_BUILD = PROJECT / "build-bench"
PATIENCE_S = 20
Process = subprocess.Popen[str]


class Failure(Exception):
    """A case could not be measured."""


def sh(*argv: object, **options: Any) -> str:
    done = subprocess.run([str(word) for word in argv], capture_output=True, text=True, check=False, **options)
    if done.returncode:
        raise Failure(f"{' '.join(map(str, argv))}: {(done.stdout + done.stderr).strip()[-2000:]}")
    return done.stdout


def build(folder: Path) -> None:
    if not (folder / "build.ninja").exists():
        sh("meson", "setup", folder, PROJECT, "--buildtype=release", "-Dtests=true")
    sh("ninja", "-C", folder, "bench", "tests/net/network_bench", "tests/net/congestion_bench")


class Hosts:
    """Two hosts joined by a veth pair named `wire`, or more of them around a router.

    The namespaces have no names, so they go with their last process."""

    def __init__(self, build_folder: Path, count: int = 2) -> None:
        self.build = build_folder
        self.addresses = ["10.77.0.1", "10.77.0.2"] if count <= 2 else [f"10.77.{n}.1" for n in range(count)]
        self.folder = Path(tempfile.mkdtemp(prefix="xport-bench-", dir="/dev/shm"))
        self.cores = sorted(os.sched_getaffinity(0))
        self.apart = False  # whether each process gets a session, and so a scheduling group, of its own
        self.holders: list[Process] = []
        self.children: list[Process] = []
        self.daemons: dict[int, Process] = {}

    def __enter__(self) -> Hosts:
        try:
            if len(self.addresses) == 2:
                self._join_pair()
            else:
                self._join_star()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for child in self.children:
            if child.poll() is None and child not in self.daemons.values():
                os.killpg(child.pid, signal.SIGKILL)
        for daemon in self.daemons.values():
            daemon.send_signal(signal.SIGUSR1)  # takes its keeper along
        for process in self.children + self.holders:
            try:
                process.communicate(timeout=PATIENCE_S)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
        shutil.rmtree(self.folder)

    def _add_namespaces(self, count: int) -> None:
        for _ in range(count):
            hold = ["unshare", "--net", "sh", "-c", "echo; exec cat"]
            self.holders.append(subprocess.Popen(hold, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True))
        for holder in self.holders:
            if not read_line(holder):
                raise Failure("cannot make a network namespace")

    def _ip(self, host: int, commands: Iterable[str]) -> None:
        self.run(host, "ip", "-batch", "-", input="\n".join(commands) + "\n")

    def _bring_up(self, host: int, *more: str) -> None:
        address = f"addr add {self.addresses[host]}/24 dev wire"
        self._ip(host, [address, "link set lo up", "link set wire up", *more])

    def _join_pair(self) -> None:
        self._add_namespaces(2)
        self._ip(0, [f"link add wire type veth peer name wire netns {self.holders[1].pid}"])
        for host in (0, 1):
            self._bring_up(host)
        # libfabric takes only an interface whose carrier the kernel has noticed.
        while not all("state UP" in self.run(host, "ip", "link", "show", "wire") for host in (0, 1)):
            time.sleep(0.005)

    def _join_star(self) -> None:
        """A router, since with a switch all hosts' neighbours overflow the kernel's one table."""
        router = len(self.addresses)
        self._add_namespaces(router + 1)
        self.run(router, "sh", "-c", "echo 1 > /proc/sys/net/ipv4/ip_forward")
        legs = (
            f"link add leg{host} up type veth peer name wire netns {self.holders[host].pid}\n"
            f"addr add 10.77.{host}.254/24 dev leg{host}"
            for host in range(router)
        )
        self._ip(router, legs)
        for host in range(router):
            self._bring_up(host, f"route add default via 10.77.{host}.254")

    def _command(self, host: int, argv: Iterable[object]) -> list[str]:
        return ["nsenter", f"--net=/proc/{self.holders[host].pid}/ns/net", *map(str, argv)]

    def _environment(self, host: int) -> dict[str, str]:
        hosts = {f"HOST{n}": address for n, address in enumerate(self.addresses)}
        return os.environ | hosts | {"XPORT_SOCKET": f"{self.folder}/xportd{host}.sock"}

    def run(self, host: int, *argv: object, **options: Any) -> str:
        return sh(*self._command(host, argv), env=self._environment(host), **options)

    def start(
        self, host: int, *argv: object, core: int | None = None, env: Mapping[str, object] | None = None, **options: Any
    ) -> Process:
        pin = () if core is None else ("taskset", "-c", self.cores[core])
        environment = self._environment(host) | {name: str(value) for name, value in (env or {}).items()}
        group = {"start_new_session": True} if self.apart else {"process_group": 0}
        options = {"cwd": self.folder, "text": True} | group | options
        self.children.append(subprocess.Popen(self._command(host, pin + argv), env=environment, **options))
        return self.children[-1]

    def program(self, name: str) -> Path:
        folders = {"xportd": "daemon", "xportctl": "ctl"}
        path = self.build / folders.get(name, "tests/bench") / name
        if not path.exists():
            raise Failure(f"{path} was not built; scripts/setup installs the rivals' packages")
        return path

    def lose(self, percent: float) -> None:
        rule = f"meta protocol ip numgen random mod 10000 <= {round(percent * 100) - 1} drop"
        chain = f"chain in {{ type filter hook ingress device wire priority 0; {rule}; }}"
        for host in (0, 1):
            # A veth passes 64 KiB bursts whole; without offloads it carries single frames.
            self.run(host, "ethtool", "-K", "wire", "tso", "off", "tx-udp-segmentation", "off")
            self.run(host, "nft", f"table netdev faults {{ {chain}; }}")

    def spawn_daemon(self, host: int, settings: Iterable[str] = (), core: int | None = None) -> None:
        key = self.folder / "key"
        if not key.exists():
            sh(self.program("xportctl"), "keygen", key)
        settings = (f"net.key_file={key}", "daemon.drain_timeout=0s", *settings)
        options = [word for setting in settings for word in ("-o", setting)]
        with open(self.folder / f"xportd{host}.log", "ab") as log:
            daemon = (self.program("xportd"), "-c", os.devnull, *options)
            self.daemons[host] = self.start(host, *daemon, core=core, stdout=log, stderr=log)

    def await_daemon(self, host: int) -> None:
        deadline = time.monotonic() + PATIENCE_S
        while True:
            try:
                sh(self.program("xportctl"), "status", env=self._environment(host))
                return
            except Failure:
                if self.daemons[host].poll() is not None or time.monotonic() > deadline:
                    log = (self.folder / f"xportd{host}.log").read_text()
                    raise Failure(f"xportd did not start: {log.strip()[-500:]}") from None
                time.sleep(0.005)

    def start_daemons(self, count: int, settings: Iterable[str] = (), pinned: bool = False) -> None:
        for host in range(count):
            self.spawn_daemon(host, settings, core=host if pinned else None)
        for host in range(count):
            self.await_daemon(host)


def cpu_ns(process: Process) -> int:
    return sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{process.pid}").glob("task/*/schedstat"))


def read_line(process: Process) -> str:
    assert process.stdout
    return process.stdout.readline()


def finish(processes: list[Process], what: str) -> str:
    """Waits for all of them to succeed, asleep, and returns what those with a pipe printed."""
    running = {os.pidfd_open(process.pid): process for process in processes}
    try:
        while running:
            ended = select.select(list(running), [], [], PATIENCE_S)[0]
            if not ended:
                raise Failure(f"{what} hung")
            os.close(ended[0])
            if running.pop(ended[0]).wait():
                raise Failure(f"{what} failed")
    finally:
        for descriptor in running:
            os.close(descriptor)
    return "".join(process.stdout.read() for process in processes if process.stdout)
