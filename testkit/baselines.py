"""Shared by the tests of baselines."""

ACCEPT, CHECK = ("--write-baseline", "base.json"), ("--baseline", "base.json")


def changes(scan, *arguments):
    ran = scan(*arguments, *CHECK, "--format", "json")
    return ran.status, [(c["kind"], c["node"]) for c in ran.models[0]["comparison"]["changes"]]
