"""Runs graylink and other programs for the tests."""

import json
import os
import signal
import subprocess
from contextlib import contextmanager, suppress
from typing import NamedTuple

from testbed.fabric import PROGRAM, ROOT

# PROGRAM may have the sanitizers, and this never does.
RELEASE = ROOT / "build/graylink"
# Only a hang should reach it, however slow the machine is.
TIME_LIMIT_S = 300
VERDICTS = (0, 1, 3)


class Result(NamedTuple):
    returncode: int
    stdout: str
    stderr: str


def words(command):
    return [word if isinstance(word, bytes) else str(word) for word in command]


def for_popen(options):
    """An option in capitals is an environment variable, as it is before a command in a shell."""
    variables = {name: str(value) for name, value in options.items() if name.isupper()}
    others = {name: value for name, value in options.items() if not name.isupper()}
    return others | {"env": {**options.get("env", os.environ), **variables}}


def run(*command, status=0, stdin=b"", **options):
    """Runs a command to its end. `status` is the exit status or statuses allowed, or None for any.

    A sanitizer's report always fails, because its exit status is also that of a degraded fabric.
    """
    done = subprocess.run(words(command), input=stdin.encode() if isinstance(stdin, str) else stdin,
                          capture_output=True, timeout=TIME_LIMIT_S, **for_popen(options))
    result = Result(done.returncode, done.stdout.decode(), done.stderr.decode())
    account = f"{command} exited with {result.returncode}\n{result.stdout[-4000:]}{result.stderr}"
    assert "Sanitizer:" not in result.stderr and ": runtime error: " not in result.stderr, account
    allowed = [status] if isinstance(status, int) else status
    assert allowed is None or result.returncode in allowed, account
    return result


def shell(script, **options):
    return run("sh", "-ec", script, **options).stdout


def graylink(*arguments, before=(), program=PROGRAM, **options):
    """`before` is a command that starts it, such as unshare."""
    return run(*before, program, *arguments, **options)


def attempt(*arguments, **options):
    """graylink, for a test that looks at the exit status itself."""
    return graylink(*arguments, status=None, **options)


def report(*arguments, **options):
    return json.loads(graylink(*arguments, "--json", **options).stdout)


def diagnose(*arguments, status=VERDICTS, **options):
    return report("diagnose", *arguments, status=status, **options)


@contextmanager
def started(*command, ready=None, stop=signal.SIGKILL, **options):
    """Yields a running command, and afterwards sends `stop` to it and its children.

    With `ready`, it first waits for that text on standard error, which it keeps in `said`.
    """
    if ready:
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
    with subprocess.Popen(words(command), start_new_session=True, **for_popen(options)) as process:
        try:
            process.said = ""
            while ready and ready not in process.said:
                line = process.stderr.readline()
                assert line, f"{command} ended early\n{process.said}"
                process.said += line
            yield process
        finally:
            if process.poll() is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, stop)


def finish(process):
    """Stops a command that was started, and returns its output."""
    process.send_signal(signal.SIGTERM)
    output, errors = process.communicate(timeout=TIME_LIMIT_S)
    assert process.returncode == 0, errors
    return output
