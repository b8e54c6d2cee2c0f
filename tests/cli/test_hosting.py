"""init, entrant and serve, as a host runs them."""

import json
import resource
import subprocess
import urllib.request

import pytest

from adarena_protocol.errors import UserError
from adarena_server.grading.students import read_students
from adarena_server.hosting import mosquitto
from benchmarks._hosted import events, until


def test_a_host_runs_a_round_from_start_to_end(adarena, tmp_path, mosquitto_path):
    adarena("init", "course", "--deadline", 30)
    url = adarena.json("entrant", "add", "course", "ada")["url"]
    (tmp_path / "class.csv").write_text("Name;Mail;Password\nAda;a@x.edu;hunter2\nBob B;b@x.edu;\n")
    assert "1 were registered already" in adarena("entrant", "add", "course", "class.csv").stderr
    assert "hunter2" not in (tmp_path / "course" / "students.json").read_text()

    def few_files():  # Fewer than the server and Mosquitto need, unless the server raises it.
        resource.setrlimit(
            resource.RLIMIT_NOFILE, (20, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
        )

    (tmp_path / "course" / "competition.toml").write_text(
        (tmp_path / "course" / "competition.toml").read_text().replace("wait = 20", "wait = 200")
    )
    line = adarena.line("serve", "course", "--games", 4, "--port", 0, "--json")
    with (
        subprocess.Popen(
            line, cwd=tmp_path, stdout=subprocess.PIPE, preexec_fn=few_files
        ) as server,
        subprocess.Popen(adarena.line("connect", "pacer", "--url", url)) as agent,
    ):
        try:
            until(lambda: events(tmp_path / "course", "online"), "ada")
            site = events(tmp_path / "course", "serving")[0]["site"]

            def metrics():
                with urllib.request.urlopen(site + "metrics") as page:
                    return page.read().decode()

            until(lambda: "adarena_entrants_online 1.0" in metrics(), "the metrics")
            adarena("entrant", "revoke", "course", "bob-b")  # The round was waiting for him.
            result = json.loads(server.communicate(timeout=120)[0])
            assert server.returncode == agent.wait(60) == 0
        finally:
            server.kill()
            agent.kill()

    table = {row["agent"]: row for row in result["standings"]}
    assert (result["games"], len(table), "Bob-B" in table) == (4, 8, False)
    assert (table["ada"]["games"], table["ada"]["missed"]) == (4, 0)
    assert table["ada"]["mean"] > 0 < table["ada"]["ci95"]
    assert (tmp_path / "course" / "games.sqlite").stat().st_mode & 0o077 == 0
    listed = adarena.json("entrant", "list", "course")["entrants"]
    assert [(row["name"], row["revoked"]) for row in listed] == [("Bob-B", True), ("ada", False)]


def test_a_folder_without_a_competition_is_named(adarena, tmp_path):
    assert "adarena init nowhere" in adarena.error("entrant", "add", "nowhere", "ada")
    assert not (tmp_path / "nowhere").exists()


def test_a_missing_mosquitto_comes_with_how_to_install_it(monkeypatch):
    monkeypatch.setattr("shutil.which", lambda *_, **__: None)
    with pytest.raises(UserError, match="apt install mosquitto"):
        mosquitto.find_mosquitto()


@pytest.mark.parametrize("shared", ["Section ID", "Tutor Email"])
def test_a_later_class_list_adds_and_moves_students_and_drops_none(adarena, tmp_path, shared):
    adarena("init", "course")
    header = f"Team,{shared},Email\n"
    (tmp_path / "a.csv").write_text(header + "red,1,a@x.edu\nred,1,b@x.edu\nblue,1,c@x.edu\n")
    (tmp_path / "b.csv").write_text(header + "RED,1,d@x.edu\nblue,1,B@x.edu\n")
    assert "New students" not in adarena("entrant", "add", "course", "a.csv").stderr
    assert "teammate: blue, red" in adarena("entrant", "add", "course", "b.csv").stderr
    assert "New students" not in adarena("entrant", "add", "course", "b.csv").stderr
    students = {(each.name, each.email[0]) for each in read_students(tmp_path / "course")}
    assert students == {("red", "a"), ("red", "d"), ("blue", "B"), ("blue", "c")}
