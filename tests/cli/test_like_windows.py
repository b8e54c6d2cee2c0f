"""Two ways in which Windows differs, imitated, so that they are checked without Wine."""

import os

import pytest

# Only AdArena's own modules are refused: libraries choose theirs by the real platform.
NO_UNIX = """
import builtins

real = builtins.__import__

def checked(name, globals=None, *rest, **options):
    ours = (globals or {}).get("__name__", "").startswith("adarena")
    if ours and name in ("resource", "pwd", "grp", "fcntl", "termios"):
        raise ModuleNotFoundError(f"Windows has no {name}")
    return real(name, globals, *rest, **options)

builtins.__import__ = checked
"""
TALKER = """
from adarena import Agent, Bids

class Talker(Agent):
    def bid(self, report):
        print("день", report.day)
        return Bids(bid=0.3)
"""


@pytest.fixture
def like_windows(tmp_path, monkeypatch):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "sitecustomize.py").write_text(NO_UNIX)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"), prepend=os.pathsep)
    for name, value in (("LC_ALL", "C"), ("PYTHONCOERCECLOCALE", "0"), ("PYTHONUTF8", "0")):
        monkeypatch.setenv(name, value)


@pytest.mark.usefixtures("like_windows")
def test_a_tournament_needs_no_unix_module_and_no_utf_8_locale(adarena, tmp_path):
    (tmp_path / "talker.py").write_text(TALKER, "utf-8")
    (tmp_path / "short.toml").write_text("days = 4\nadvertisers = 2\n")
    played = adarena.json(
        "tournament", "talker.py", "--games", 1, "--rules", "short.toml", "--out", "a"
    )
    assert [row["missed"] for row in played["standings"]] == [0, 0]
    assert "день 2" in (tmp_path / "a/logs/talker.log").read_text("utf-8")
    assert adarena.json("view", "a", "--html", "a.html")["games"] == 1
