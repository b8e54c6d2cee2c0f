"""The competition file, and the configuration and certificate that follow from it."""

import subprocess
import zipfile
from datetime import UTC, datetime
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from adarena_protocol.address import Address
from adarena_protocol.errors import UserError
from adarena_server.hosting import certificate, mosquitto
from adarena_server.hosting.accounts import add_entrants, read_register
from adarena_server.hosting.competition import (
    FILE,
    Competition,
    create_competition,
    load_competition,
)
from adarena_server.hosting.passwords import matches

DATA = Path(__file__).parent / "data"
WRITTEN = {"ladder": {"keep": 14}, "submissions": {"open": True}}  # Off in older files.


def load(folder, text):
    (folder / FILE).write_text(text)
    competition = load_competition(folder)
    competition.load_rules(folder)
    return competition


def test_the_written_file_states_the_defaults_and_stays_on_loopback(tmp_path):
    create_competition(tmp_path, title="AdArena", port=8883)
    competition = load_competition(tmp_path)
    assert competition == Competition(**WRITTEN)
    listeners = [
        line
        for line in mosquitto.configuration(competition.broker, 20000).splitlines()
        if line.startswith("listener")
    ]
    assert listeners == ["listener 8883 127.0.0.1", "listener 20000 127.0.0.1"]
    assert competition.site.listen == "127.0.0.1"
    assert competition.classic is None


def test_every_commented_setting_is_a_real_one(tmp_path):
    text = create_competition(tmp_path).read_text()
    zipfile.ZipFile(tmp_path / "starter.zip", "w").close()
    lines = [
        line[2:] if line.startswith("# [") or (line[:2] == "# " and " = " in line[:16]) else line
        for line in text.splitlines()
    ]
    competition = load(tmp_path, "\n".join(lines))
    assert [(round.name, round.best) for round in competition.rounds] == [
        ("qualifying", None),
        ("final", 8),
        ("assignment", None),
    ]
    assert competition.rounds[0].starts > datetime.now(UTC)
    assert competition.classic and competition.certificate and competition.broker.reload


def test_a_public_address_means_tls_with_a_pin(tmp_path):
    create_competition(tmp_path, address="arena.example.edu", port=8883)
    competition = load_competition(tmp_path)
    first, second = map(Address.parse, add_entrants(tmp_path, ["ada", "bob"]).values())
    assert (first.scheme, first.host, first.port) == ("mqtts", "arena.example.edu", 8883)
    assert first.pin == second.pin == certificate.load_certificate(tmp_path, competition).pin
    assert competition.site.encrypted
    public, inner = mosquitto.configuration(competition.broker, 20000).split("\nlistener ")[1:]
    assert public.startswith("8883 0.0.0.0") and "certfile" in public
    assert inner.startswith("20000 127.0.0.1")
    assert all("use_username_as_clientid true" in listener for listener in (public, inner))
    assert (tmp_path / certificate.GENERATED).stat().st_mode & 0o077 == 0


def test_the_hosts_own_certificate_is_pinned_only_if_nobody_vouches_for_it(tmp_path):
    def openssl(*arguments):
        request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
        command = ["openssl", *request.split(), *arguments]
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)

    def pin(chain, key):
        competition = load(tmp_path, f'[certificate]\nchain = "{chain}"\nkey = "{key}"')
        return certificate.load_certificate(tmp_path, competition).pin

    openssl("-subj", "/CN=issuer", "-out", "ca.pem", "-keyout", "ca.key")
    issued = ("-CA", "ca.pem", "-CAkey", "ca.key")
    openssl("-subj", "/CN=arena", "-out", "own.pem", "-keyout", "own.key", *issued)
    assert pin("own.pem", "own.key") is None
    assert len(pin("ca.pem", "ca.key")) == 64
    with pytest.raises(UserError, match="belong together"):
        pin("own.pem", "ca.key")


@given(title=st.text(min_size=1, max_size=200))
def test_any_title_stays_a_title(tmp_path_factory, title):
    folder = tmp_path_factory.mktemp("title")
    create_competition(folder, title=title, port=8883)
    assert load_competition(folder) == Competition(title=title, **WRITTEN)


def test_init_overwrites_nothing_and_keeps_a_copy_of_the_rules(tmp_path):
    (rules := tmp_path / "mine.toml").write_text('base = "tac2009"\ndays = 9')
    path = create_competition(folder := tmp_path / "course", rules=str(rules))
    before = path.read_text()
    rules.unlink()
    assert load_competition(folder).load_rules(folder).days == 9
    with pytest.raises(UserError, match="exists already"):
        create_competition(folder)
    assert path.read_text() == before


ROUND = '[[rounds]]\nname = "{}"\ngames = 4\n'
SUBMITTED = ROUND.format("a") + "submitted = true\n"


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("dedline = 3", "dedline"),
        ("deadline = nan", "deadline"),
        ("format = 2", "format"),
        ("title = ", "not valid TOML"),
        ('[broker]\nlisten = "0.0.0.0\\nallow_anonymous true"', "not a host name"),
        ('[broker]\naddress = "arena.example.edu"', "set listen"),
        ('[[rounds]]\nname = "a"\ngames = 6', "multiple of 4"),
        (ROUND.format("a") + "best = 8", "no round before it"),
        (ROUND.format("a") + "closes = 2030-01-01 12:00:00", "needs submitted = true"),
        (SUBMITTED + "extensions.ada = 2030-01-01 12:00:00", "when it closes"),
        (SUBMITTED + "closes = 2030-01-01", "time of day"),
        (SUBMITTED + "close = 2030-01-01", "did you mean closes"),
        (SUBMITTED + "extensions.Zoë = 2030-01-01", "needs quotes"),
        (
            SUBMITTED + "closes = 2030-03-01 12:00:00\nextensions.ada = 2030-02-03 12:00:00",
            "extension of ada ends before",
        ),
        ('starter = "gone.zip"', "no zip file at .*gone.zip"),
        ('[[rounds]]\nname = "a"\nsubmitted = true\nsame_markets_as = "b"', "no earlier round"),
        ('[site]\nurl = "arena.example.edu"', "https://"),
        (ROUND.format("a") * 2, "same name"),
        (ROUND.format("ladder-1"), "its own rounds"),
        (ROUND.format("a") + 'starts = "01/02/2030"', "starts"),
        (ROUND.format("a") + "starts = 1400", "starts"),
        (
            f"{ROUND.format('a')}starts = 2030-01-02\n{ROUND.format('b')}starts = 2030-01-01",
            "order",
        ),
    ],
)
def test_a_mistake_in_the_file_is_named(tmp_path, text, complaint):
    with pytest.raises(UserError, match=complaint):
        load(tmp_path, text)


@given(at=st.integers(0, 3000), length=st.integers(0, 30), noise=st.binary(max_size=12))
def test_damaged_accounts_load_or_are_refused(tmp_path_factory, at, length, noise):
    folder, content = tmp_path_factory.mktemp("fuzz"), (DATA / "entrants.json").read_bytes()
    at %= len(content)
    (folder / "entrants.json").write_bytes(content[:at] + noise + content[at + length :])
    try:
        secrets = read_register(folder).secrets
    except UserError as error:
        assert "entrants.json" in str(error)
    else:
        assert mosquitto.password_file(secrets).count("\n") == len(secrets)


def test_files_of_format_1_still_open():
    competition, register = load_competition(DATA), read_register(DATA)
    assert competition.rounds[0].starts == datetime(2030, 3, 1, 13, tzinfo=UTC)
    assert (list(register.accounts), list(register.secrets)) == (["ada", "Zoë"], ["ada"])
    assert matches("an example", register.secrets["ada"])
    assert not matches("another", register.secrets["ada"])
