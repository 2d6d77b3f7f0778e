"""A hub with three sites, and batches as agents would post them."""

import itertools
import json

from testbed.services import Service
from tests.support.programs import graylink

SITES = """\
sites: {chicago: [10.1.0.0/16], nyc: [10.2.0.0/16], london: [10.3.0.0/16]}
circuits:
  east: {between: [chicago, nyc], capacity: 8mbit}
  ocean: {between: [london, nyc], capacity: 80mbit}
routes: [{between: [chicago, london], over: [east, ocean]}]
"""
HOSTILE = "=1+1,\"'; DROP TABLE wan_usage; --<img src=x>\x1b[2J$(id)"
FRAMING = 1518 / 1448
IDS = itertools.count(1)


def wan(*arguments, status=0):
    """What `graylink wan` prints, or its complaint if it is to refuse."""
    result = graylink("wan", *arguments, status=status)
    return result.stderr if status == 2 else result.stdout


def wan_hub(folder, db=None, more="", *flags):
    (folder / "sites.yaml").write_text(SITES + more)
    return Service("hub", "--db", db or folder / "hub.db", "--sites", folder / "sites.yaml", *flags)


def usage(user, count, source="nyc", **more):
    return {"user": user, "from_site": source, "to_site": "chicago", "via": "tcp",
            "bytes": int(count), **more}


def octets(count, seconds=60, circuit="east", source="nyc"):
    return {"circuit": circuit, "from_site": source, "seconds": seconds, "octets": count}


def post(hub, t, slot_s=60, **lists):
    batch = {"version": 1, "id": next(IDS), "t": t, "slot_s": slot_s} | lists
    return hub.request("/api/v1/wan/batches", json.dumps(batch).encode())
