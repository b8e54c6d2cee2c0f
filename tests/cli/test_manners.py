"""What every command owes its user. The tests walk the app, so they cover new commands too."""

import contextlib
import logging
import os
import pty
import re
import shlex
import shutil
import signal
import subprocess
import sys
import typing
from pathlib import Path

import psutil
import pytest
import typer

from adarena_cli.main import app, main
from tests.conftest import Command, living

ROOT = Path(__file__).parents[2]
MISTAKES = {int: ["-1", "9" * 30], float: ["-1", "nan", "inf"], Path: ["plain-file/x.png"]}


def walk(command, *words):
    if not hasattr(command, "commands"):
        yield " ".join(words), command
    for name, child in getattr(command, "commands", {}).items():
        yield from walk(child, *words, name)


COMMANDS = dict(walk(typer.main.get_command(app)))


def example(name):
    """The arguments of the first example in a command's help."""
    [line, *_] = re.findall(rf"Example: `adarena {name}\b([^`]*)`", COMMANDS[name].help)
    return shlex.split(line)


def mistakes(name):
    """The example, with one number or path after another made wrong."""
    command = COMMANDS[name]
    hints = typing.get_type_hints(command.callback)
    for place, parameter in enumerate(command.params):
        kinds = typing.get_args(hints[parameter.name]) or [hints[parameter.name]]
        for value in MISTAKES.get(kinds[0], []):
            words = example(name)
            if parameter.param_type_name == "argument":
                words[place : place + 1] = [value]
            else:
                words += [parameter.opts[0], value]
            yield [*name.split(), *words]


@pytest.fixture(scope="module")
def examples_folder(tmp_path_factory):
    """What the examples read, so that it is the mistake that makes them fail."""
    adarena = Command(folder := tmp_path_factory.mktemp("examples"))
    shutil.copytree(ROOT / "examples", folder / "examples")
    adarena("tournament", "--games", 7, "--in-process", "--workers", 1, "--out", "runs/first")
    adarena("init", "course")
    for name in ("agent.py", "my_agent.py", "new.py", "old.py"):
        (folder / name).write_text("from adarena_agents.value import Value")
    (folder / "plain-file").write_text("text")
    return folder


@pytest.fixture
def call(examples_folder, tmp_path, monkeypatch, capsys, caplog):
    """Runs a command in this process, which spares its imports, and undoes what it sets."""
    monkeypatch.chdir(shutil.copytree(examples_folder, tmp_path / "copy"))
    monkeypatch.setattr(signal, "signal", lambda number, _: signal.getsignal(number))
    monkeypatch.setattr(os, "umask", lambda _: 0)
    monkeypatch.setattr(logging, "basicConfig", lambda **_: None)
    caplog.set_level(logging.NOTSET, "adarena")  # Which puts the level back afterwards.

    def call(words):
        monkeypatch.setattr(sys, "argv", ["adarena", *words])
        with pytest.raises(SystemExit) as exit:
            main()
        return exit.value.code, *capsys.readouterr()

    return call


@pytest.mark.parametrize("name", COMMANDS)
def test_help_explains_each_parameter_and_has_an_example_that_parses(name):
    command = COMMANDS[name]
    assert [parameter.name for parameter in command.params if not parameter.help] == []
    command.make_context(name, example(name))


def test_every_command_with_a_result_can_give_it_as_json():
    plain = [
        name for name, one in COMMANDS.items() if ["--json"] not in [p.opts for p in one.params]
    ]
    assert plain == ["connect"]


@pytest.mark.parametrize("name", [name for name in COMMANDS if any(mistakes(name))])
def test_a_wrong_number_or_path_is_refused_before_any_work(call, name):
    for words in mistakes(name):
        status, results, message = call(words)
        assert status in (1, 2), words
        assert not results, words
        assert re.match("error: .|Usage: ", message), words


@pytest.mark.parametrize("line", ["--version", "--help", "new a", "new a --json"])
def test_a_closed_pipe_is_quiet(adarena, line):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer) as closed:
        done = subprocess.run(
            adarena.line(*line.split()), cwd=adarena.folder, stdout=closed, stderr=subprocess.PIPE
        )
    assert (done.returncode, done.stderr) == (1, b"")


# Each stands in for the import of Typer, which is where an early Ctrl-C is likeliest to land.
EARLY = {
    "in an import": "stop()",
    "in a finaliser": "class A:\n  def __del__(self): stop()\nA()\nsleep(60)",
    "in a constructor": "class A:\n  def __init__(self): stop()\n  def __del__(self): 1 / 0\nA()",
    "as another error": "try: stop()\nexcept BaseException: raise ImportError",
    "again at exit": "import atexit\natexit.register(stop)\nstop()",
}


@pytest.mark.parametrize("where", EARLY)
def test_ctrl_c_is_quiet_wherever_it_lands(adarena, tmp_path, monkeypatch, where):
    (tmp_path / "typer.py").write_text(
        "from signal import *\nfrom time import sleep\nsignal(SIGINT, default_int_handler)\n"
        f"def stop(): raise_signal(SIGINT)\n{EARLY[where]}"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    done = adarena("--version", check=False)
    assert done.returncode in (130, -signal.SIGINT)
    assert done.stderr == ""


LONG = {
    "tournament": "tournament --games 9000 --in-process --workers 1",
    "simulate": "simulate examples/scenario.json --games 9000000",
    "evolve": "evolve --out run --population 4 --generations 9000 --in-process --workers 1",
    "view": "view runs/first --port 0",
}


@pytest.mark.parametrize("name", LONG)
def test_long_work_shows_progress_in_a_terminal_and_ends_cleanly_on_ctrl_c(
    examples_folder, monkeypatch, name
):
    monkeypatch.setenv("TERM", "xterm")
    terminal, device = pty.openpty()
    line, shown = Command(examples_folder).line(*LONG[name].split()), b""
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), device)
    with psutil.Popen(line, cwd=examples_folder, process_group=0, **streams) as process:
        os.close(device)
        try:
            while not re.search(rb"[1-9]\d*/9000|http://", shown):
                shown += os.read(terminal, 4096)
            family = process.children(recursive=True)
        finally:
            os.killpg(process.pid, signal.SIGINT)  # As a terminal does.
        with contextlib.suppress(OSError):  # Linux's end of file.
            while more := os.read(terminal, 4096):
                shown += more
    os.close(terminal)
    assert process.returncode in (0, 130, -signal.SIGINT)
    assert not re.search(rb"Traceback|Exception|Warning", shown), shown.decode()
    assert shown.rfind(b"\x1b[?25h") >= shown.rfind(b"\x1b[?25l"), "the cursor is still hidden"
    assert living(family) == []
