"""Child processes that log to a file and do not outlive the tests, and waiting for what they do."""

import socket
import subprocess
import time


def free_ports(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [each.getsockname()[1] for each in sockets]
    for each in sockets:
        each.close()
    return ports


def eventually(probe, timeout=60, what=None):
    """Polls until `probe` returns something true, and returns that. A failed assertion counts as "not yet"."""
    deadline, pause = time.monotonic() + timeout, 0.02
    while True:
        used = time.thread_time()
        try:
            if result := probe():
                return result
            last = repr(result)
        except AssertionError as error:
            last = str(error)
        if time.monotonic() > deadline:
            raise AssertionError(f"not within {timeout} s: {what or probe}; last seen: {last}")
        # A costly probe, such as a list of 500 pods, must not take the CPU from what it waits for.
        time.sleep(max(pause, min(10 * (time.thread_time() - used), 1)))
        pause = min(pause * 1.3, 0.25)


class Process:
    def __init__(self, command, log, env=None):
        self.command, self.log, self.env = [str(part) for part in command], log, env
        self.popen = None

    def start(self):
        with self.log.open("ab") as output:
            self.popen = subprocess.Popen(
                self.command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=self.env, cwd=self.log.parent
            )
        return self

    def kill(self):
        if self.popen:
            self.popen.kill()
            self.popen.wait()

    def output(self):
        return self.log.read_text(errors="replace")

    def require_running(self):
        if self.popen.poll() is not None:
            raise RuntimeError(f"{self.command[0]} exited with {self.popen.returncode}:\n{self.output()[-3000:]}")
