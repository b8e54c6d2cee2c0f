"""Whatever a reader is given, it yields a usable value or its own short error, within the caps.

For a long run with new inputs: `FUZZ_SCALE=30 FUZZ_SEED=2 pytest tests/fuzz -s --timeout 0`.
"""

import itertools
import os
import sys
import time

import pytest

from adarena_protocol.errors import UserError
from tests.fuzz import mutations, readers
from tests.fuzz.harness import MEGABYTES, fuzz

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux caps a process's data")

SCALE = int(os.environ.get("FUZZ_SCALE", 1))
SEED = int(os.environ.get("FUZZ_SEED", 1))
INPUTS = {
    "agent_frame": 500,
    "server_frame": 500,
    "classic_stream": 150,
    "classic_client": 80,
    "classic_server": 60,
    "rule_file": 500,
    "competition_file": 300,
    "genome": 300,
    "scenario": 400,
    "class_list": 200,
    "csv_log": 40,
    "parquet_log": 40,
}


@pytest.mark.parametrize("name", INPUTS)
def test_reader(name, tmp_path):
    inputs = itertools.islice(mutations.inputs(getattr(readers, name), SEED), SCALE * INPUTS[name])
    outcomes, faults = fuzz(f"{readers.__name__}:{name}", inputs, tmp_path)
    print(f" {name}: {outcomes['read']:,} read, {outcomes['refused']:,} refused")
    assert not faults, "\n".join(faults[:20])
    assert min(outcomes["read"], outcomes["refused"]) > INPUTS[name] / 25, "too little is tried"


class Faulty(readers.Reader):
    def use(self, path):
        match path.read_text():
            case "hog":
                bytearray(2 * MEGABYTES * 10**6)
            case "hog, and blame the input":
                try:
                    bytearray(2 * MEGABYTES * 10**6)
                except MemoryError:
                    raise UserError("cannot read it") from None
            case "spin":
                sum(itertools.repeat(0))  # In C, where Python runs no signal handler.
            case "wait":
                time.sleep(1000)
            case "crash":
                os.abort()
            case "stumble":
                raise KeyError("day")
            case "ramble":
                raise UserError("x" * 60_000)
            case "refuse":
                raise UserError("it has no day")


faulty = Faulty()


def test_the_harness_catches_each_kind_of_fault_and_keeps_its_input(tmp_path):
    expected = {
        b"hog": "MemoryError",
        b"hog, and blame the input": "MemoryError",
        b"spin": "died",
        b"wait": "Alarm clock",
        b"crash": "Aborted",
        b"stumble": "KeyError",
        b"ramble": "60000 characters",
    }
    inputs = [*expected, b"refuse", b"fine"]
    outcomes, faults = fuzz("tests.fuzz.test_fuzz:faulty", inputs, tmp_path, seconds=0.3)
    assert outcomes == {"read": 1, "refused": 1}
    for number, (fault, (data, sign)) in enumerate(zip(faults, expected.items(), strict=True)):
        assert sign in fault
        assert (tmp_path / f"{number}-input").read_bytes() == data
