"""Runs the testbed's scripts and looks at the machine, for the tests beside this file."""

import difflib
import json
import os
import shutil

from testbed.fabric import TESTBED
from tests.support.programs import run

SMALL_FABRIC = "fabric --leaves 2 --spines 1 --hosts-per-leaf 1"

# Everything that `down` promises to restore. Packet counters are left out.
SNAPSHOT = r"""
ip -details -4 rule; ip -details -6 rule
printf '%s\n' 'route show table all' 'link' 'address' 'neighbour' 'netns' | ip -batch -
rdma link
grep -r . /proc/sys/net/ipv[46]/conf /proc/sys/net/ipv4/ip_forward \
    /proc/sys/net/ipv[46]/fib_* /proc/sys/net/ipv[46]/icmp* 2>/dev/null
nft --stateless list ruleset 2>/dev/null
for ip in ip ip6; do
    [ ! -e /proc/net/${ip}_tables_names ] || ${ip}tables-legacy-save
done | sed '/^#/d; s/ \[.*\]$//'
echo /run/graylink*
"""


def run_testbed(arguments, status=0, **options):
    return run(TESTBED, *arguments.split(), status=status, **options)


def topology(arguments=""):
    return json.loads(run_testbed(f"topology {arguments}").stdout)


def snapshot():
    return run("sh", "-c", SNAPSHOT).stdout.splitlines()


def changes_since(before):
    return [line for line in difflib.unified_diff(before, snapshot(), n=0) if line[0] in "+-"]


def shadow(folder, program, script):
    """Returns an environment whose PATH finds the bash SCRIPT in place of PROGRAM."""
    shim = folder / program
    shim.write_text(f"#!/bin/bash\n{script}\n")
    shim.chmod(0o755)
    return {**os.environ, "PATH": f"{folder}:{os.environ['PATH']}"}


def sabotage(folder, program, trigger, action):
    """Returns an environment in which PROGRAM stops partway through a batch.

    It carries out the lines up to the first that holds TRIGGER, then runs the shell code ACTION.
    """
    real = shutil.which(program)
    return shadow(folder, program, f"""
        [[ ${{*: -1}} == - ]] || exec {real} "$@"
        IFS= read -rd '' batch
        [[ $batch == *'{trigger}'* ]] || exec {real} "$@" <<<"$batch"
        sed '/{trigger}/q' <<<"$batch" | {real} "$@"
        {action}
    """)
