import pytest

from adarena_protocol.errors import UserError
from adarena_server.spreadsheets import Sheet, read_sheet

KNOWN = {"name", "maxcpc"}


@pytest.mark.parametrize("separator", [",", ";", "\t", "|"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_header_is_found_below_a_title(tmp_path, separator, newline):
    lines = ["\ufeffName", "", f'NAME{separator} "Max. CPC"', f"ann{separator}2", ""]
    path = tmp_path / "list.csv"
    path.write_bytes(newline.join(lines).encode())
    expected = Sheet(separator, 3, ["NAME", "Max. CPC"], f"ann{separator}2\n")
    assert read_sheet(path, KNOWN, megabytes=1) == expected


def test_file_without_a_known_heading_has_no_sheet(tmp_path):
    (tmp_path / "list.csv").write_text("ann\nbob\n")
    assert read_sheet(tmp_path / "list.csv", KNOWN, megabytes=1) is None


@pytest.mark.parametrize(
    ("content", "message"),
    [("name\nRené".encode("cp1252"), "line 2: this is not UTF-8"), (b"x" * 1_000_001, "1 MB")],
    ids=["encoding", "size"],
)
def test_unreadable_file_is_refused_with_the_cause(tmp_path, content, message):
    (tmp_path / "list.csv").write_bytes(content)
    with pytest.raises(UserError, match=message):
        read_sheet(tmp_path / "list.csv", KNOWN, megabytes=1)
