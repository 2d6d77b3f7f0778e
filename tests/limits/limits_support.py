"""Runs graylink under caps on memory and CPU time, and makes large inputs cheaply."""

import gzip
import resource

import pytest

from tests.support.programs import RELEASE, attempt

MIB = 1 << 20


def capped(*arguments, stdin=b"", mebibytes=512, cpu_seconds=30):
    """The exit status, standard output and standard error."""
    if not RELEASE.exists():
        pytest.fail("the tests under a cap need the release build; run scripts/build.sh")

    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (mebibytes * MIB,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (cpu_seconds,) * 2)

    # The sanitizers reserve terabytes of address space, so they cannot run under a cap.
    return attempt(*arguments, program=RELEASE, stdin=stdin, preexec_fn=cap)


def bomb(head, piece, mebibytes, tail=b""):
    """Gzip of `head`, then `piece` again and again, then `tail`. Members may follow each other."""
    member = gzip.compress(piece * (MIB // len(piece)))
    return gzip.compress(head) + member * mebibytes + gzip.compress(tail)


def lines(pattern, count):
    """`pattern` for each number below `count`, with that in place of each %d."""
    places = pattern.count(b"%d")
    return b"".join(pattern % ((number,) * places) for number in range(count))
