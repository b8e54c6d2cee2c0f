"""Finding the teams in a folder or a download, and finding each student's team."""

import csv
import io
import sys
import zipfile

import pytest

from adarena_protocol.errors import UserError
from adarena_server.grading.classlist import Member, read_class_list
from adarena_server.grading.gradebook import find_teams, gradebook_csv
from adarena_server.grading.grades import Grade
from adarena_server.grading.handins import HandIn, Identity, collect, with_known_names

GRADESCOPE = """\
submission_71:
  :submitters:
  - :name: Ada Quill
    :sid: '007'
    :email: ada@example.edu
  - :name: Ben Marsh
    :sid:
    :email: ben@example.edu
  :created_at: !ruby/object:ActiveSupport::TimeWithZone
    utc: 2026-03-01 10:00:00.000000000 Z
submission_72:
  :submitters:
  - :name: Cy Reed
    :email: cy@example.edu
"""


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


@pytest.fixture
def found(tmp_path):
    """Each team's files, or its problem, after writing these files."""

    def found(files, place="in"):
        for name, content in files.items():
            (path := tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        found.teams = collect(tmp_path / place, tmp_path / "snapshots")
        return {
            team.name: team.problem or {n: p.read_text() for n, p in team.snapshot.files.items()}
            for team in found.teams
        }

    return found


def test_folders_zips_and_lone_files_are_teams_and_the_hosts_files_are_not(found):
    teams = found(
        {
            "Red Team/project/agent.py": "red",
            "blue.zip": zipped({"blue/agent.py": "blue", "__MACOSX/blue/._agent.py": ""}),
            "blue/agent.py": "blue",
            "green.py": "import grey",
            "grey.py": "grey",
            "house-cat/agent.py": "cat",
            "pink.rar": "?",
            "class.csv": "name",
            ".DS_Store": "",
            "out/games.sqlite": "",
            "out/snapshots/1234/agent.py": "",
        }
    )
    assert teams == {
        "Red-Team": {"agent.py": "red"},
        "blue": {"agent.py": "blue"},
        "green": {"agent.py": "import grey"},
        "grey": {"agent.py": "grey"},
        "team-house-cat": {"agent.py": "cat"},
        "pink": "pink.rar is not a folder, a zip or a Python file",
    }


@pytest.mark.parametrize("place", ["in", "in/submissions.zip"])
def test_a_canvas_download_is_sorted_into_students(found, place):
    download = {
        "quillada_11_9001_agent-2.py": "ada",
        "quillada_11_9002_my_model.json": "{}",
        "marshben_LATE_12_9003_final_2_3_v1.zip": zipped({"a/b/agent.py": "ben"}),
        "marshben_LATE_12_9004_report.pdf": "",
        "marshben_13_9005_agent.py": "another ben",
        "reedcy_14_link.html": "",
    }
    teams = found({"submissions.zip": zipped(download)}, place)
    assert teams.pop("reedcy").startswith("The hand-in holds no agent.py")
    assert teams == {
        "quillada": {"agent.py": "ada", "my_model.json": "{}"},
        "marshben": {"agent.py": "another ben"},
        "marshben-2": {"agent.py": "ben"},
    }
    assert [team.name for team in found.teams if team.identity.marked_late] == ["marshben-2"]


def test_a_later_download_never_gives_one_student_the_name_of_a_namesake():
    def ben(number):
        return Identity(({"Name": "marshben", "ID": number},))

    known = {"marshben": ben("12"), "marshben-2": ben("13")}
    alone = [with_known_names([HandIn("marshben", ben(n))], known)[0] for n in ("12", "13", "14")]
    assert [team.name for team in alone] == ["marshben", "marshben-2", "marshben-3"]


def test_a_gradescope_export_is_named_from_its_metadata(found):
    export = {
        "submission_metadata.yml": GRADESCOPE,
        "submission_71/agent.py": "pair",
        "submission_72/work.zip": zipped({"agent.py": "cy"}),
    }
    download = zipped({f"assignment_5_export/{name}": text for name, text in export.items()})
    assert found({"submissions.zip": download}, "in/submissions.zip") == {
        "Ada-Quill-Ben-Marsh": {"agent.py": "pair"},
        "Cy-Reed": {"agent.py": "cy"},
    }
    assert {"007", "ben@example.edu"} < set(found.teams[0].identity.aliases)


@pytest.mark.parametrize("place", ["in", "in/ada"])
def test_one_team_alone_keeps_its_name(found, place):
    files = {"ada/agent.py": "new", "ada/v1/agent.py": "", "ada/v2/agent.py": ""}
    assert found(files, place)["ada"]["agent.py"] == "new"


def test_folders_named_with_numbers_are_not_taken_for_a_download(found):
    assert list(found({"red_1_2_a/agent.py": "a", "blue_1_3_b/agent.py": "b"})) == [
        "blue_1_3_b",
        "red_1_2_a",
    ]


def test_a_zip_that_escapes_its_folder_rejects_that_team_alone(found):
    teams = found({"bad.zip": zipped({"../agent.py": ""}), "good/agent.py": "good"})
    assert isinstance(teams["bad"], str) and teams["good"] == {"agent.py": "good"}


def test_a_folder_with_no_team_is_refused(found):
    with pytest.raises(UserError, match="holds no teams"):
        found({"notes.txt": ""})


def members(folder, text):
    (folder / "class.csv").write_text(text)
    return read_class_list(folder / "class.csv", lenient=True)


def test_students_are_matched_by_id_before_name_and_namesakes_never_by_name(tmp_path):
    rows = ['"Marsh, Ben",12', '"Marsh, Ben",13', '"Marsh, Ben",15', "Ada Quill,99", "Di Fox,16"]
    teams = {"marshben": ["13"], "marshben-2": ["12"], "quillada": []}
    found = find_teams(members(tmp_path, "\n".join(["Student,ID", *rows])), teams)
    assert found == ["marshben-2", "marshben", None, "quillada", None]


def test_a_whole_team_gets_what_one_of_its_students_handed_in(tmp_path):
    text = "ID,Team\n1,Red\n2,red\n3,Blue Jays\n4,\n5,\n"
    teams = {"quillada": ["1"], "blue_jays": [], "foxdi": ["5"]}
    found = find_teams(members(tmp_path, text), teams)
    assert found == ["quillada", "quillada", "blue_jays", None, "foxdi"]


def test_a_students_id_is_never_taken_for_the_number_of_a_team(tmp_path):
    text = "ID,Team\n1,2\n2,1\n"
    assert find_teams(members(tmp_path, text), {"1": [], "2": []}) == ["2", "1"]


def test_the_gradebook_leaves_out_a_password_that_came_with_stored_rows():
    rows = [Member("ada", "", {"Name": "ada", "Password": "hunter2"})]
    assert b"hunter2" not in gradebook_csv([], rows)


def test_the_gradebook_keeps_the_lists_columns_but_no_password_or_formula(tmp_path):
    text = "Name,ID,Rank,Password,Link\nada,007,=1+1,hunter2,mqtt://ada:hunter2@host\nbob,8,,,\n"
    grades = [Grade("ada", 1, games=8, mean=-5.126), Grade("eve", reason="@broken")]
    written = gradebook_csv(grades, members(tmp_path, text)).decode("utf-8-sig")
    assert "hunter2" not in written
    keys = ("ID", "Rank", "status", "adarena_rank", "mean", "reason")
    assert [tuple(map(row.get, keys)) for row in csv.DictReader(written.splitlines())] == [
        ("007", "'=1+1", "graded", "1", "-5.13", ""),
        ("8", "", "no submission", "", "", ""),
        ("", "", "rejected", "", "", "'@broken"),
    ]


@pytest.mark.parametrize("start", ["hw_3_1", "2027_01_05", "cs_101_2027"])
def test_teams_whose_names_share_some_numbers_are_not_taken_for_one_student(found, start):
    teams = {f"{start}_{team}": {"agent.py": team} for team in ("ada", "bob")}
    assert found({f"{name}.zip": zipped(files) for name, files in teams.items()}) == teams


def test_a_students_agent_is_found_among_her_other_files_from_canvas(found):
    agent = "load('w-1.npy', 'w-2.npy')"
    download = {
        "ada_11_9001_code.zip": zipped({"agent.py": "ada"}),
        "ada_11_9002_report.zip": zipped({"report.pdf": ""}),
        "ben_12_9003_code.zip": zipped({"agent.py": "ben"}),
        "ben_12_9004_plots.py": "",
        "cy_13_9005_agent-1.py": agent,
        "cy_13_9006_w-1.npy": "1",
        "cy_13_9007_w-2.npy": "2",
    }
    assert found(download) == {
        "ada": {"agent.py": "ada"},
        "ben": {"agent.py": "ben"},
        "cy": {"agent.py": agent, "w-1.npy": "1", "w-2.npy": "2"},
    }


def test_a_zip_of_lone_files_is_a_class(found):
    files = {f"{team}.py": "class Ours(Agent): ..." for team in ("ada", "bob")}
    assert list(found({"class.zip": zipped(files)}, "in/class.zip")) == ["ada", "bob"]


def test_a_team_that_keeps_results_beside_its_agent_is_not_dropped(found):
    files = {"ada/agent.py": "", "ada/games.sqlite": "", "bob/work/agent.py": "", "cy/agent.py": ""}
    teams = found({"class.zip": zipped(files | {"bob/work/pyvenv.cfg": ""})}, "in/class.zip")
    assert [name for name, own in teams.items() if "agent.py" in dict(own)] == ["ada", "bob", "cy"]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have no such names")
def test_odd_file_names_stop_nobody_and_leave_reasons_that_can_be_stored(found):
    teams = found(
        {
            "a/agent.toml": 'agent = "~nobody-here/agent.py"',
            "b/~agent.py": "class Ours(Agent): ...",
            "b/C:\\Users\\log.txt": "",
            "c/gr\udcfcn.py": "class Ours(Agent): ...",
            "d\udcfc/gr\udcfcn.pdf": "",
        }
    )
    assert "which is not there" in teams["a"]
    assert list(teams["b"]) == ["agent.toml", "~agent.py"] and "grn.py" in teams["c"]
    assert teams["d"].encode().endswith(b"it has grn.pdf")


def test_a_student_never_gets_the_grade_of_one_whose_name_is_hers_turned_round(tmp_path):
    listed = members(tmp_path, "Name\nLi Wei\nWei Li\nAda Quill\n")
    assert find_teams(listed, {"li-wei": [], "quillada": []}) == ["li-wei", None, "quillada"]
