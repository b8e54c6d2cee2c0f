import subprocess
import sys
from pathlib import Path

import psutil

from benchmarks._hosted import until
from tests.conftest import living

RACE = """
import subprocess, threading, time
from adarena_server.processes import reaper

children = [subprocess.Popen(["sleep", "60"], start_new_session=True) for _ in range(4)]
gate = threading.Barrier(len(children))
for child in children:
    threading.Thread(target=lambda pid=child.pid: (gate.wait(), reaper.adopt(pid))).start()
time.sleep(1)
print([child.poll() for child in children])
"""


def test_children_adopted_by_several_threads_at_once_live_as_long_as_their_parent():
    """The children hold the pipe open, so this returns only once they have been reaped."""
    done = subprocess.run([sys.executable, "-c", RACE], capture_output=True, text=True, timeout=30)
    assert done.stdout == "[None, None, None, None]\n"


def test_a_child_ends_with_a_parent_that_was_killed_before_it_could_report_it():
    script = """
import asyncio, os, time
from adarena_server.processes import reaper, spawn
reaper.adopt = lambda pid: print(pid, reaper.scratch_folder(), flush=True) or time.sleep(60)
asyncio.run(spawn.spawn(["sleep", "600"], print).__aenter__())
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        pid, scratch = parent.stdout.readline().decode().split()
        child = psutil.Process(int(pid))
        parent.kill()
    assert living([child]) == []
    until(lambda: not Path(scratch).exists(), "the scratch folder to go", 20)
