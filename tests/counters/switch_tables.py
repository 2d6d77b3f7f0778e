"""Gives snmpd, as its pass_persist program, the objects in a JSON file: {OID: [TYPE, VALUE]}."""

import json
import os
import sys
from bisect import bisect_left, bisect_right


def parts(oid):
    return tuple(map(int, oid.strip().strip(".").split(".")))


def main(path):
    loaded = None
    for command in map(str.strip, sys.stdin):
        if command == "PING":
            print("PONG", flush=True)
            continue
        if loaded != (loaded := os.stat(path).st_mtime_ns):
            with open(path) as file:
                objects = {parts(oid): value for oid, value in json.load(file).items()}
            oids = sorted(objects)
        wanted = parts(next(sys.stdin))
        at = (bisect_right if command == "getnext" else bisect_left)(oids, wanted)
        if at == len(oids) or (command == "get" and oids[at] != wanted):
            print("NONE", flush=True)
        else:
            print("." + ".".join(map(str, oids[at])), *objects[oids[at]], sep="\n", flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
