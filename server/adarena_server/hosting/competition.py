"""The competition file: all that a host decides."""

import ipaddress
import random
import re
import socket
import zipfile
from datetime import UTC, datetime, timedelta
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Annotated, Any, Final, Literal, Self
from urllib.parse import urlsplit

import tomli_w
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    ValidationError,
    model_validator,
)

from adarena_protocol.address import is_loopback
from adarena_protocol.errors import UserError, explain, suggest
from adarena_protocol.topics import NAME
from adarena_server.files import lock_folder, write_atomically
from adarena_server.game.rules import BUILT_IN, Rules, dump_rules, load_rules, parse_toml, read_text

FILE: Final = "competition.toml"
LOOPBACK: Final = "127.0.0.1"
LADDER: Final = "ladder"  # The server numbers these rounds itself: ladder-1, ladder-2, ...
INSTANT: Final = "round"  # The rounds of `serve --games` are round-1, round-2, ...
OWN_NAME: Final = re.compile(rf"({LADDER}|{INSTANT})-(\d+)")
HOUSE_BIDDERS: Final = ("pacer", "position", "margin", "value", "evolved", "dummy")
QUIET_PORTS: Final = range(20000, 30000)  # Below those that systems lend to outgoing connections.


def _check_host(host: str) -> str:
    try:
        return str(ipaddress.ip_address(host.partition("%")[0]))
    except ValueError:
        if re.fullmatch(r"\w[\w.-]{0,252}", host, re.ASCII):
            return host
        raise ValueError(f"{host!r} is not a host name or an IP address") from None


def _check_site_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("write the site's address as https://arena.example.edu/")
    if parts.username or parts.query or parts.fragment:
        raise ValueError("the site's address has a host and a path, and nothing else")
    return url.rstrip("/")


def _read_time(written: object) -> datetime:
    """Without an offset it is this machine's time."""
    try:
        return datetime.fromisoformat(str(written)).astimezone()
    except (ValueError, OverflowError):
        raise ValueError(f"write a time as 2030-03-01 14:00:00, not as {written}") from None


def _read_deadline(written: object) -> datetime:
    time = _read_time(written)
    if ":" not in str(written):  # People mean the day's end by it, and programs its start.
        raise ValueError(f"give the time of day too, as in {written} 23:59:00")
    return time


_IN_UTC: Final = PlainSerializer(lambda time: time.astimezone(UTC).isoformat(" "), when_used="json")
Time = Annotated[datetime, PlainValidator(_read_time), _IN_UTC]
Deadline = Annotated[datetime, PlainValidator(_read_deadline), _IN_UTC]
Host = Annotated[str, AfterValidator(_check_host)]
SpecText = Annotated[str, Field(max_length=1000)]
Port = Annotated[int, Field(ge=1, le=65535)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _suggest(cls, given: object) -> object:
        for key in given.keys() - cls.model_fields if isinstance(given, dict) else ():
            raise ValueError(f"there is no setting {key[:80]}; {suggest(key, cls.model_fields)}")
        return given


class LadderSettings(Section):
    open: bool = True
    every: float = Field(900, ge=0.1)
    hours: float = Field(24, gt=0, le=24 * 366)
    keep: int | None = Field(None, ge=1)


class SubmissionSettings(Section):
    open: bool = False
    megabytes: int = Field(50, ge=1, le=2000)
    files: int = Field(2000, ge=1, le=50_000)
    per_hour: int = Field(20, ge=1)
    total_megabytes: int = Field(1000, ge=1)
    memory: int = Field(1024, ge=256)
    environment: tuple[Path, ...] = ()


class PlannedRound(Section):
    name: str
    games: int | None = Field(None, ge=1, le=100_000)
    starts: Time | None = None
    best: int | None = Field(None, ge=1)
    entrants: tuple[str, ...] | None = Field(None, min_length=1)
    was: str | None = None
    submitted: bool = False
    closes: Deadline | None = None
    extensions: dict[str, Deadline] = {}
    accept_late: bool = False
    same_markets_as: str | None = None
    against_house: bool = False

    def closes_for(self, entrant: str) -> datetime | None:
        return self.extensions.get(entrant, self.closes)

    @property
    def is_supplement(self) -> bool:
        return self.against_house and bool(self.same_markets_as)

    @property
    def earliest(self) -> datetime | None:
        """When it can begin: a round waits for the last extension."""
        times = [self.starts, self.closes, *self.extensions.values()]
        return max(filter(None, times), default=None)

    def markets(self, rules: Rules) -> int:
        """Of a round of uploads."""
        from adarena_server.grading.rounds import markets_for  # Slow to import.

        return self.games if self.against_house and self.games else markets_for(self.games, rules)

    def games_each(self, markets: int, rules: Rules) -> int:
        """Among rivals, an upload takes every seat of every market."""
        return markets * (1 if self.against_house else rules.advertisers)

    def terms(self) -> dict[str, Any]:
        """What cannot change once the round has begun, as plain JSON values."""
        return self.model_dump(mode="json", exclude={"name", "was", "starts", "same_markets_as"})

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not NAME.fullmatch(self.name):
            raise ValueError("a round's name is one word of letters, digits, '_', '.' and '-'")
        if OWN_NAME.fullmatch(self.name):
            raise ValueError(f"the server keeps names like {self.name} for its own rounds")
        if not self.submitted:
            for key in ("closes", "extensions", "accept_late", "same_markets_as", "against_house"):
                if getattr(self, key):
                    raise ValueError(f"{self.name} has {key}, which needs submitted = true")
            if not self.games:
                raise ValueError(f"say how many games each entrant plays in {self.name}")
        if self.starts and self.closes and self.starts < self.closes:
            raise ValueError(f"{self.name} starts before it closes")
        if self.extensions and not (self.closes or self.same_markets_as):
            raise ValueError(f"{self.name} has extensions, so say when it closes for the others")
        for entrant, extended in self.extensions.items():
            if self.closes and extended < self.closes:
                raise ValueError(f"the extension of {entrant} ends before {self.name} closes")
        if self.games and self.same_markets_as:
            raise ValueError(f"{self.name} plays as many games as {self.same_markets_as} does")
        return self


class Listener(Section):
    listen: Host = LOOPBACK
    tls: bool | None = None

    @property
    def encrypted(self) -> bool:
        return not is_loopback(self.listen) if self.tls is None else self.tls


class BrokerSettings(Listener):
    address: Host = LOOPBACK
    port: Port = 8883
    existing: bool = False
    reload: str = ""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if is_loopback(self.listen) and not is_loopback(self.address):
            raise ValueError(f'nobody reaches {self.address} on loopback: set listen = "0.0.0.0"')
        if self.address in ("0.0.0.0", "::"):
            raise ValueError("address goes into the entrants' URLs: give this machine's own name")
        return self


class SiteSettings(Listener):
    port: Annotated[int, Field(ge=0, le=65535)] | None = None
    show_bids: bool = False
    url: Annotated[str, AfterValidator(_check_site_url)] | None = None

    @property
    def is_https(self) -> bool:
        """As browsers see it."""
        return self.url.startswith("https:") if self.url else self.encrypted


class OwnCertificate(Section):
    chain: Path
    key: Path
    pin: bool = False


class ClassicSettings(Section):
    listen: Host = LOOPBACK
    port: Port


class Competition(Section):
    """The template `competition.toml`, beside this module, explains each setting."""

    format: Literal[1] = 1
    title: str = Field("AdArena", max_length=200)
    rules: SpecText = "tac2010"
    starter: Path | None = None
    deadline: float = Field(2, ge=0.1, le=3600)
    wait: float = Field(20, ge=3, le=24 * 3600)
    simultaneous: int = Field(32, ge=1, le=1000)
    house: tuple[SpecText, ...] = Field(HOUSE_BIDDERS, min_length=1)
    ladder: LadderSettings = LadderSettings()
    submissions: SubmissionSettings = SubmissionSettings()
    rounds: tuple[PlannedRound, ...] = ()
    broker: BrokerSettings = BrokerSettings()
    site: SiteSettings = SiteSettings()
    certificate: OwnCertificate | None = None
    classic: ClassicSettings | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len({round.name for round in self.rounds}) < len(self.rounds):
            raise ValueError("two rounds have the same name")
        former = [round.was for round in self.rounds if round.was]
        if len(set(former)) < len(former) or {round.name for round in self.rounds} & {*former}:
            raise ValueError("the name that a round `was` called cannot be another round's too")
        if self.rounds and self.rounds[0].best:
            raise ValueError(f"{self.rounds[0].name} has no round before it to take the best of")
        submitted: set[str] = set()
        for round in self.rounds:
            source = round.same_markets_as
            if source and source not in submitted and not OWN_NAME.fullmatch(source):
                raise ValueError(
                    f"{round.name} cannot replay {source}: it is no earlier round of uploads"
                )
            submitted.update([round.name] * round.submitted)
        starts = [round.starts for round in self.rounds if round.starts]
        if starts != sorted(starts):
            raise ValueError("list the rounds in the order in which they start")
        return self

    def load_rules(self, folder: Path) -> Rules:
        rules = load_rules(self.rules if self.rules in BUILT_IN else folder / self.rules)
        block = len(rules.capacities)
        if self.starter and not zipfile.is_zipfile(folder / self.starter):
            raise UserError(f"{folder / FILE}: there is no zip file at {folder / self.starter}")
        for round in self.rounds:
            if round.games and round.games % block:
                raise UserError(
                    f"{folder / FILE}: {round.name} has {round.games} games, but only a multiple "
                    f"of {block} gives every entrant the same capacities"
                )
        return rules


def load_competition(folder: Path) -> Competition:
    path = folder / FILE
    if not path.is_file():
        raise UserError(f"{folder} has no {FILE}; create one with: adarena init {folder}")
    return _validate(parse_toml(read_text(path), path), str(path))


def _validate(tables: dict[str, Any], source: str) -> Competition:
    try:
        return Competition.model_validate(tables)
    except ValidationError as error:
        raise UserError(f"{source}: {explain(error)}") from None


def create_competition(
    folder: Path,
    *,
    title: str | None = None,
    rules: str = "tac2010",
    deadline: float = 2.0,
    address: str = LOOPBACK,
    port: int | None = None,
) -> Path:
    """Write a commented competition file, and a copy of the rules if they are a file."""
    rule_set = load_rules(rules)
    everywhere = "::" if ":" in address else "0.0.0.0"
    day = datetime.now().replace(hour=14, minute=0, second=0, microsecond=0).astimezone()
    values: dict[str, Any] = {
        "title": title or folder.resolve().name,
        "rules": rules if rules in BUILT_IN else "rules.toml",
        "deadline": deadline,
        "address": address,
        "listen": address if is_loopback(address) else everywhere,
        "port": port or quiet_port(),
        "qualifying": day + timedelta(days=7),
        "final": day + timedelta(days=8),
        "assignment": day + timedelta(days=14),
        "extension": day + timedelta(days=16),
    }
    literals = {key: tomli_w.dumps({"_": value})[4:].strip() for key, value in values.items()}
    text = Template(files(__package__).joinpath(FILE).read_text("utf-8")).substitute(literals)
    _validate(parse_toml(text, folder / FILE), "cannot create the competition")

    contents = {} if rules in BUILT_IN else {folder / values["rules"]: dump_rules(rule_set)}
    contents = {
        path: data for path, data in contents.items() if path.resolve() != Path(rules).resolve()
    }
    contents[folder / FILE] = text
    with lock_folder(folder):
        for path in reversed(contents):
            if path.exists():
                raise UserError(f"{path} exists already; edit it, or choose another folder")
        for path, data in contents.items():
            write_atomically(path, data)
    return folder / FILE


def is_free(host: str, port: int) -> bool:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        socket.create_server((host, port), family=family).close()
    except OSError:
        return False
    return True


def quiet_port() -> int:
    """A free port that is likely to stay free. A system's own Mosquitto usually holds 1883."""
    return next(port for port in random.sample(QUIET_PORTS, 1000) if is_free(LOOPBACK, port))
