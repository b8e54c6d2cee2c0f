"""TACT's codec on a recorded game, and tournaments in which our own classic client has seats."""

import gzip
import shlex
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from adarena_protocol.classic import game
from adarena_protocol.classic.admin import Envelope
from adarena_protocol.classic.codec import Decoder, Encoder
from adarena_protocol.messages import DailyReport
from benchmarks.measure import Row, adarena, measure

CAPTURE = Path(__file__).parents[1] / "tests" / "protocol" / "tact-capture"
CLIENT = (
    f"classic:{shlex.quote(sys.executable)} -m adarena_cli connect value"
    " --url tact://{name}:{password}@{host}:{port}"
)


def run(quick: bool) -> Iterator[Row]:
    usual = 4 if quick else 12
    reports, bundles = (
        gzip.decompress((CAPTURE / f"{name}.bin.gz").read_bytes())
        for name in ("server-to-client", "client-to-server")
    )
    days = read_reports(reports)
    for games in (usual, 10 * usual):
        with measure("classic codec", "gateway's side, one seat", games, "game") as row:
            for _ in range(games):
                serve(days, bundles)
        yield row
        with measure("classic codec", "client's side, reading", games, "game") as row:
            for _ in range(games):
                read_reports(reports)
        yield row
    for interface, seats, options in (
        ("1 classic seat, 7 in-process", 1, ["--in-process", "--workers", 1]),
        ("1 classic seat, 7 over MQTT", 1, []),
        ("8 classic seats", 8, []),
    ):
        agents = [f"classic{seat}={CLIENT}" for seat in range(seats)] + ["value"] * (8 - seats)
        for games in (usual, 10 * usual):
            with tempfile.TemporaryDirectory() as out:
                with measure("tournament", interface, games, "game") as row:
                    adarena("tournament", *agents, "--games", games, "--out", out, *options)
                yield row


def read_reports(stream: bytes) -> list[DailyReport]:
    nodes, reports, seating = {}, [], game.Seating(8)
    for node in Decoder().feed(stream):
        content = Envelope.open(node).content
        nodes[content.name] = content
        if content.name == game.STATUS:
            reports.append(game.read_report(nodes, 0, seating))
    return reports


def serve(reports: list[DailyReport], bundles: bytes) -> None:
    encoder = Encoder()
    for report in reports:
        for content in (*game.write_report(report, 0), game.write_status(report.day, last=False)):
            encoder.encode(Envelope("coordinator", "adv1", content).seal())
    for node in Decoder(greeting=True).feed(bundles):
        game.read_bundle(Envelope.open(node).content)
