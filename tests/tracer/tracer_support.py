"""Runs tracers, and the program that makes mistakes for them to find."""

import json
import re
import select
import signal
import subprocess
from contextlib import contextmanager
from tempfile import TemporaryFile

from testbed.fabric import PROGRAM, ROOT
from testbed.services import until
from tests.support.programs import shell, started

MISUSE = str(ROOT / "build" / "bench" / "rdma_misuse")
PATIENCE_S = 120

# Hides what follows it from one command.
WITHOUT_MODULE_BTF = """mount --bind /sys/kernel/btf /mnt; mount -t tmpfs none /sys/kernel/btf
touch /sys/kernel/btf/vmlinux; mount --bind /mnt/vmlinux /sys/kernel/btf/vmlinux"""


def after_mounts(script):
    """The start of a command that runs in a mount namespace of its own."""
    return ["unshare", "--mount", "sh", "-ec", script + '\nexec "$@"', "sh"]


@contextmanager
def spare_device(name, subnet):
    """A Soft-RoCE device that a test may break. Its interface has the same name."""
    try:
        shell(f"""ip link add {name} type veth peer name {name}-far
            ip address add 10.77.{subnet}.1/24 dev {name}; ip link set {name}-far up
            ip link set {name} up; rdma link add {name} type rxe netdev {name}""")
        yield name
    finally:
        shell(f"rdma link delete {name} 2>/dev/null || true; ip link delete {name}", status=None)


def documented_mistakes():
    """Each scenario of the manual's table, and the words that it gives for its cause."""
    table = (ROOT / "docs/trace.md").read_text().split("## Mistakes")[1].split("\n## ")[0]
    return dict(re.findall(r"^\| `(\w+)` \| .* \| (.*) \|$", table, re.M))


class Misuse:
    def __init__(self, stack, device, scenario, before=(), **options):
        self.process = stack.enter_context(started(
            *before, MISUSE, device, scenario, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
            bufsize=0, **options))
        self.told = []

    def hear(self):
        """Waits until it says what it did."""
        assert select.select([self.process.stdout], [], [], PATIENCE_S)[0]
        self.told.append(json.loads(self.process.stdout.readline()))
        return self

    def go_on(self):
        self.process.stdin.write(b"\n")
        return self

    def end(self):
        self.process.stdin.close()
        assert self.process.wait(PATIENCE_S) == 0

    def __getitem__(self, field):
        return self.told[-1][field]


class Tracer:
    """`graylink trace` on the whole host."""

    def __init__(self, stack, output, *flags, before=()):
        self.output = output
        self._log = stack.enter_context(TemporaryFile("a+"))
        self.process = stack.enter_context(started(
            *before, PROGRAM, "trace", "--json", "--summary", "--output", output, *flags,
            stderr=self._log))

    @property
    def log(self):
        self._log.seek(0)
        return self._log.read()

    def ready(self):
        until(lambda: "tracing" in self.log or self.process.poll() is not None)
        assert self.process.poll() is None, self.log
        return self

    def events(self, event=None, **fields):
        text = self.output.read_text()
        wanted = fields | ({"event": event} if event else {})
        return [it for it in map(json.loads, text[:text.rfind("\n") + 1].splitlines())
                if all(it.get(key) == value for key, value in wanted.items())]

    def wait_for(self, event, **fields):
        try:
            return until(lambda: self.events(event, **fields), pause=0.3)[0]
        except TimeoutError:
            seen = [(it["event"], it["kind"], it.get("pid")) for it in self.events()]
            raise AssertionError(f"{self.output.name} has no {event} {fields}: {seen}") from None

    def stop(self):
        self.process.send_signal(signal.SIGTERM)

    def summary(self):
        assert self.process.wait(PATIENCE_S) == 0, self.log
        return self.events("summary")[0]
