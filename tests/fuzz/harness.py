"""Gives a reader one input after another, in a child process whose memory and time are capped.

The kernel enforces both caps, so they hold inside compiled code too.
"""

import contextlib
import pkgutil
import resource
import signal
import subprocess
import sys
import traceback
import warnings
from collections import Counter
from pathlib import Path

import psutil

MEGABYTES = 1000  # Beyond what the child holds once it has read the valid samples.
SECONDS = 10.0  # Of CPU, for each input. A reader that waits instead gets ten times that.
LONGEST_ERROR = 2000


def fuzz(name, inputs, folder, seconds=SECONDS):
    """Count what the reader at `module:attribute` makes of the inputs, and list its faults.

    Each input that shows a fault is kept in `folder`.
    """
    reader = pkgutil.resolve_name(name)
    path, outcomes, faults = folder / reader.file, Counter(), []
    line = [sys.executable, "-m", __name__, name, str(path), str(seconds)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with contextlib.ExitStack() as children:
        child = None
        for number, data in enumerate(inputs):
            if not child or child.poll() is not None:
                child = subprocess.Popen(line, cwd=Path(__file__).parents[2], **pipes)
                children.enter_context(child)
                assert child.stdout.readline() == "ready\n", "a valid sample was not read"
            path.write_bytes(data)
            print(file=child.stdin, flush=True)
            outcome = child.stdout.readline().strip() or f"died: {signal.strsignal(-child.wait())}"
            if outcome in ("read", "refused"):
                outcomes[outcome] += 1
            else:
                faults.append(f"{path.rename(folder / f'{number}-{path.name}')}: {outcome}")
    return outcomes, faults


def attempt(reader, path):
    """`read`, `refused`, or the fault."""
    try:
        reader.use(path)
    except BaseException as error:
        cause = error
        while cause and not isinstance(cause, MemoryError):
            cause = cause.__context__
        if isinstance(error, reader.error) and not cause and 0 < len(str(error)) <= LONGEST_ERROR:
            return "refused"
        frames = traceback.extract_tb(error.__traceback__)
        frame = next((one for one in frames[::-1] if "/adarena" in one.filename), frames[-1])
        told = f"{type(cause or error).__name__} of {len(str(error))} characters"
        return f"{told} at {Path(frame.filename).name}:{frame.lineno}: {str(error)!a:.200}"
    return "read"


def serve(name, path, seconds):
    reader = pkgutil.resolve_name(name)
    for sample in reader.samples:  # Whatever is imported or compiled on first use is not charged.
        path.write_bytes(reader.dump(sample))
        reader.use(path)
    warnings.simplefilter("error", RuntimeWarning)  # NumPy's word for a result that is no number.
    cap = psutil.Process().memory_info().data + MEGABYTES * 10**6
    resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    print("ready", flush=True)
    for _ in sys.stdin:
        signal.setitimer(signal.ITIMER_PROF, seconds)
        signal.setitimer(signal.ITIMER_REAL, 10 * seconds)
        outcome = attempt(reader, path)
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.setitimer(signal.ITIMER_REAL, 0)
        print(outcome, flush=True)


if __name__ == "__main__":
    serve(sys.argv[1], Path(sys.argv[2]), float(sys.argv[3]))
