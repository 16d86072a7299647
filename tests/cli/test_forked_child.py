"""A script that forks while its hive is open."""

import os
import subprocess
import sys
import tempfile

FORKING = """
import os, signal, sys
from forven_actors import ForvenError, HiveController

with HiveController() as hive:
    hive.local.connect()
    import ray

    ray.nodes()
    if not (child := os.fork()):
        signal.alarm(30)  # so that a child that hangs does not outlive the test
        try:
            hive.local.connect()
        except ForvenError as error:
            print("held by its parent" if f"held by process {os.getppid()}" in str(error) else error)
        sys.exit(3)
    print("child ended with", os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    assert ray.get(ray.put(7)) == 7
    print(len(os.listdir(os.environ["TMPDIR"])), "scratch folder")
    try:
        HiveController().local.connect()
    except ForvenError as error:
        print("still held" if "is held by" in str(error) else error)

if not (child := os.fork()):
    signal.alarm(30)
    sys.exit(4)
print("a later one with", os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
"""


def test_a_forked_child_that_exits_leaves_its_parents_hive_alone():
    with tempfile.TemporaryDirectory() as scratch:
        run = subprocess.run(
            [sys.executable, "-uc", FORKING],
            env=os.environ | {"TMPDIR": scratch},
            capture_output=True,
            text=True,
        )
    said = [
        "held by its parent",
        "child ended with 3",
        "1 scratch folder",
        "still held",
        "a later one with 4",
    ]
    assert (run.stdout.splitlines(), run.stderr, run.returncode) == (said, "", 0)
