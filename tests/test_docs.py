"""The manual's examples run, and its links lead somewhere.

Every command in a `sh` block runs, page by page in a new folder, unless NOT_RUN says why not.
"""

import contextlib
import csv
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest
import typer

from adarena_cli.main import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]

NOT_RUN = {
    r"-m venv|pip install": "it needs a package index; .ci/run installs in the same words",
    r"/pytest": "it is running now",
    r"\bdocker[ /]": "it needs a Docker engine; test_compose.py runs its services as processes",
    r"=classic:": "it needs the original Java agents, which are not ours to ship",
    r"--url tact://": "it needs an original server",
    r"^dask |--cluster tcp": "it needs other machines; benchmarks/cluster.py runs the same words",
    r"^adarena (study|evolve) |runs/evolved/": "test_evolve.py runs these",
    r"champion (tune|train) |new\.npz": "test_champion_training.py runs it",
    r"mechanism study ": "test_mechanism.py runs it",
    r"mechanism design ": "test_mechanism_design.py runs it",
    r"-m benchmarks": "it takes minutes, and means something only on an idle machine",
}
# Given last to each command that has the option, so that they override the page's own figures.
SMALL = {
    "--games": 4,
    "--days": 20,
    "--workers": 1,
}
REWRITTEN = {
    r"^\.venv/bin/": "",
    r"(adarena analyze .*)": r"\1 --in-process",
    r"--address \S+": "--address localhost",
}
SERVER = r"adarena (serve|view)(?!.*--html)"

# What the pages take for granted that the reader has.
AGENT = """from adarena import Agent, Bids, value_per_click

class Mine(Agent):
    fraction, pace = 0.3, 1.2

    def bid(self, report):
        return Bids(bid=self.fraction * self.pace * value_per_click(self.game))
"""
FILES = dict.fromkeys(("my_agent.py", "my.py", "new.py", "old.py"), AGENT)
FILES["class.csv"] = "Name,Email\nada,ada@example.edu\n"
TOURNAMENTS = {"site.md": ["first"]}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def commands(page):
    """Each command of the page's shell blocks, on one line and without its comment."""
    text = "".join(blocks(page, "(?:sh|bash|shell)")).replace("\\\n", " ")
    lines = re.sub(r"(?m)(^| )#.*", "", text).replace("&&", "\n").splitlines()
    return [line.strip() for line in lines if line.strip()]


def runnable(page):
    return [line for line in commands(page) if not re.search("|".join(NOT_RUN), line)]


def parse(line):
    """The command that an `adarena ...` line names, and its arguments."""
    command, words = typer.main.get_command(app), shlex.split(line)[1:]
    while hasattr(command, "commands") and not words[0].startswith("-"):
        command = command.commands[words.pop(0)]
    return command, words


def scaled_down(line, folder):
    """The line as it runs here: briefly, and on this machine alone."""
    for pattern, replacement in REWRITTEN.items():
        line = re.sub(pattern, replacement, line)
    if line.startswith(("adarena connect", "adarena submit")):
        [entrant] = csv.DictReader((folder / "urls.csv").read_text("utf-8-sig").splitlines())
        return re.sub(r"'?mqtts?://\S+", shlex.quote(entrant["url"]), line)
    assert not re.search("://|--cluster|--host", line), f"say in NOT_RUN or REWRITTEN: {line}"
    if line.startswith("adarena ") and not re.search(SERVER, line):
        known = {name for option in parse(line)[0].params for name in option.opts}
        line += "".join(f" {name} {size}" for name, size in SMALL.items() if name in known)
    return line


@contextlib.contextmanager
def started(script, folder, sign):
    """Yield what matches `sign` in a command's output, and afterwards stop it with Ctrl-C."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(["bash", "-ec", script], cwd=folder, **pipes) as process:
        try:
            said = ""
            while not (match := re.search(sign, said)):
                line = process.stdout.readline()
                assert line, f"{script}\n{said}"
                said += line
            yield match[0]
        finally:
            process.send_signal(signal.SIGINT)
        said += process.stdout.read()
    assert process.returncode in (0, 130), f"{script}\n{said}"
    assert "Traceback" not in said


@pytest.mark.parametrize("page", [p for p in PAGES if runnable(p)], ids=lambda page: page.name)
def test_shell_examples_run(page, adarena, tmp_path, monkeypatch, request):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    if runs := TOURNAMENTS.get(page.name):
        adarena("tournament", "--games", 4, "--in-process", "--workers", 1, "--out", "stored")
        for name in runs:
            shutil.copytree(tmp_path / "stored", tmp_path / "runs" / name)
    if any("adarena serve" in line for line in runnable(page)):
        request.getfixturevalue("mosquitto_path")

    state, here = "", tmp_path  # What the shell would remember from line to line.
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with contextlib.ExitStack() as servers:
        for written in runnable(page):
            for name in FILES.keys() & written.split():
                (here / name).write_text(FILES[name])
            line = scaled_down(written, here)
            if line.startswith("cd "):
                here /= shlex.split(line)[1]
            elif re.fullmatch(r'\w+=("[^"]*"|\S*)', line):
                state += f"{line}\n"
            elif re.search(SERVER, line):
                sign = r"http://(127\.0\.0\.1|localhost):\d+"
                site = servers.enter_context(started(f"{state}exec {line}", here, sign))
                with direct.open(site) as response:
                    assert b"Standings" in response.read()
            elif line.startswith("adarena connect"):
                servers.enter_context(started(f"{state}exec {line}", here, r"Game \d+ is over"))
            else:
                shell = ["bash", "-ec", state + line]
                done = subprocess.run(shell, cwd=here, capture_output=True, text=True)
                assert done.returncode == 0, f"{line}\n{done.stdout}{done.stderr}"
                assert not re.search(r"Traceback|missed \d", done.stderr), f"{line}\n{done.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_parse_at_full_size_even_if_they_are_not_run(page):
    for line in commands(page):
        if line.startswith("adarena ") and "--help" not in line:
            command, words = parse(line)
            command.make_context(command.name, words)
    assert not re.search(r"^```\w*(?<!```sh)\n(\$ )?adarena ", page.read_text(), re.MULTILINE)


@pytest.mark.parametrize("pattern", [*NOT_RUN, *REWRITTEN])
def test_no_exception_outlives_its_example(pattern):
    assert any(re.search(pattern, line) for page in PAGES for line in commands(page))


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_python_examples_run(page, tmp_path):
    run_python_examples(page, tmp_path)


def run_python_examples(page, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    script = tmp_path / "example.py"
    script.write_text("\n".join(blocks(page, "python")))
    done = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_module_map_names_real_files():
    package, named = None, []
    text = (ROOT / "docs/architecture.md").read_text().partition("## Module map")[2]
    for row in re.findall(r"^\|(.*)\|.*\|(.*)\|$", text.partition("\n## ")[0], re.MULTILINE):
        package = row[0].strip(" `") or package
        named += [ROOT / package / name for name in re.findall(r"`(\S+(?:\.py|/))`", row[1])]
    assert len(named) > 50
    assert [path for path in named if not path.exists()] == []
