"""Real files from other projects. Their licences keep them out of this repository."""

from testbed.fabric import ROOT

DATA = ROOT.parent / "shared/data"
