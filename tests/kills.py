"""Kill a job at random moments, resume it, and count how often it ends with the bytes of an unbroken run.

python -m tests.kills [COUNT]
"""

import os
import random
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import chdir
from pathlib import Path

from clflow.app.cli import main, running  # noqa: F401  (loaded once, here: no OpenCL device is opened before a fork)
from clflow.ops.declare.registry import op_names
from tests.app.test_resume import prepare
from tests.support import files_in


def run(*words, killed_after=None):
    """The command in a process of its own. Returns its status."""
    child = os.fork()
    if child == 0:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
        try:
            main.run_workflow(list(words))
        except SystemExit as end:
            os._exit(end.code or 0)
    if killed_after is not None:
        time.sleep(killed_after)
        os.kill(child, signal.SIGKILL)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def trials(count):
    flow, dice, tally = prepare(60, 32), random.Random(0), Counter()
    run(flow, "--out", "whole")  # builds the kernels
    whole, seconds = files_in("whole"), 1.0
    while tally["kills"] < count:
        shutil.rmtree("out", ignore_errors=True)
        if tally["jobs"] % 10 == 0:  # the machine's pace changes
            start = time.perf_counter()
            run(flow)
            seconds = time.perf_counter() - start
            if dice.random() < 0.5:  # else the killed run is one over a complete result
                shutil.rmtree("out")
        tally["jobs"] += 1
        kills = 0
        for words in ([], ["--resume"])[: dice.choice([1, 2])]:
            kills += run(flow, *words, killed_after=dice.uniform(0, seconds)) == -signal.SIGKILL
            left = {name: content for name, content in files_in("out").items() if not name.endswith(".part")}
            tally["kills that left a torn file"] += not left.items() <= whole.items()
            tally["kills with some results written"] += 0 < len(left) < len(whole)
        same = run(flow, "--resume") == 0 and files_in("out") == whole
        tally["kills"] += kills
        tally["kills that ended with the unbroken run's bytes"] += kills * same
        if not same:
            shutil.copytree("out", Path(tempfile.mkdtemp(prefix="clflow-differs-"), "out"))
    return tally


if __name__ == "__main__":
    op_names()
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        for what, number in trials(int(sys.argv[1]) if sys.argv[1:] else 1000).items():
            print(f"{what}: {number:,}")  # noqa: T201
