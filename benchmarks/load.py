"""Servers pinned to one core, and wrk on another. All traffic stays on loopback."""

import json
import os
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import requests

CORES = sorted(os.sched_getaffinity(0))


@dataclass
class Call:
    path: str
    body: bytes
    headers: dict = field(default_factory=dict)

    @classmethod
    def of(cls, path, document):
        return cls(path, json.dumps(document, separators=(",", ":")).encode(), {"Content-Type": "application/json"})

    def as_bytes(self):
        headers = {"Host": "x", "Content-Length": len(self.body), **self.headers}
        lines = [f"POST {self.path} HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items()), "", ""]
        return "\r\n".join(lines).encode() + self.body


@dataclass
class Server:
    url: str
    pid: int
    seconds_to_ready: float

    def worker_mb(self):
        """Resident memory of the largest process."""
        sizes = subprocess.check_output(["ps", "-o", "rss=", "--sid", str(self.pid)], text=True)
        return max(map(int, sizes.split())) / 1024

    def peak_mb(self):
        """The most resident memory that any of its processes has had."""
        pids = subprocess.check_output(["ps", "-o", "pid=", "--sid", str(self.pid)], text=True).split()
        statuses = [Path(f"/proc/{pid}/status").read_text() for pid in pids]
        return max(int(status.partition("VmHWM:")[2].split()[0]) for status in statuses) / 1024

    def send(self, call):
        return requests.post(self.url + call.path, call.body, headers=call.headers, timeout=30)

    def load(self, call, seconds=3):
        """Requests a second, the 99th percentile of their latency, and their number."""
        self.send(call).raise_for_status()
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "body").write_bytes(call.body)
            lines = ['wrk.method = "POST"', 'wrk.body = io.open("body", "rb"):read("*a")']
            lines += [f'wrk.headers["{name}"] = "{value}"' for name, value in call.headers.items()]
            lines += [
                "function done(s, l)",
                "print(s.requests, s.duration, l:percentile(99), s.errors.status + s.errors.read) end",
            ]
            Path(folder, "script.lua").write_text("\n".join(lines))
            command = ["wrk", "-t1", "-c16", f"-d{seconds}s", "--timeout=30s", "-sscript.lua", self.url + call.path]
            output = subprocess.check_output(["taskset", "-c", str(CORES[-1]), *command], cwd=folder, text=True)
        count, micros, slow, failures = map(float, output.splitlines()[-1].split())
        if failures:
            raise SystemExit(f"{failures:.0f} requests to {call.path} failed")
        self.send(call)  # Waits for what wrk left in the queue.
        return count / micros * 1e6, slow / 1e6, int(count)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def running(command, port, probe, cwd=None, **variables):
    """Ready means that `probe` gets its answer."""
    started = time.perf_counter()
    process = subprocess.Popen(
        ["taskset", "-c", str(CORES[0]), *map(str, command)],
        env=os.environ | variables,
        cwd=cwd,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    server = Server(f"http://127.0.0.1:{port}", process.pid, 0)
    try:
        while not server.seconds_to_ready:
            if process.poll() is not None or time.perf_counter() > started + 90:
                raise SystemExit(f"{command[0]} did not start")
            time.sleep(0.02)
            with suppress(requests.ConnectionError):
                if server.send(probe).ok:
                    server.seconds_to_ready = time.perf_counter() - started
        yield server
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGTERM)
            time.sleep(0.5)
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
