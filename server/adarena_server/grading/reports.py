"""A report for each team, as plain text. It names no other team, and gives away no seed."""

import textwrap
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Final

import numpy as np

from adarena.report import Floats
from adarena_server.grading.grades import Grade
from adarena_server.grading.validation import Verdict, brief_reason
from adarena_server.referee.records import parse_faults
from adarena_server.results.gap import split_gap, totals_by_agent
from adarena_server.results.store import Store

FEWEST_COMPARED: Final = 3  # Teams in the group that a team is compared with, so that none shows.
MOST_FAULTS: Final = 5


def team_reports(
    store: Store, round: str, grades: Sequence[Grade], verdicts: Mapping[str, Verdict] = {}
) -> dict[str, str]:
    ranked = [grade.agent for grade in grades if grade.rank]
    totals = totals_by_agent(store.rounds()[round].rules, store.records(round))
    means = {team: totals[team].mean(axis=0) for team in ranked}
    faults = _faults(store, round)
    reports = {}
    for grade in grades:
        team = grade.agent
        best = [means[other] for other in ranked if other != team]
        best = best[: max(len(ranked) // 4, FEWEST_COMPARED)]
        compared = team in means and len(best) >= FEWEST_COMPARED
        parts = [
            _scores(grade, grades),
            _gap(means[team], best) if compared else (),
            _missed_days(grade, faults.get(team, Counter())),
            _validation(grade, verdicts.get(team, Verdict())),
        ]
        reports[team] = "\n\n".join(filter(None, ("\n".join(part) for part in parts))) + "\n"
    return reports


def _with_margin(value: float, margin: float | None, sign: str = "") -> str:
    return f"{value:{sign}z,.0f}" + ("" if margin is None else f" ± {margin:,.0f}")


def _scores(grade: Grade, grades: Sequence[Grade]) -> Iterator[str]:
    yield f"AdArena report for {grade.agent}\n"
    if grade.reason:
        yield f"Rejected. {grade.reason}"
        return
    yield f"Files           snapshot {grade.snapshot}"
    if grade.rank:
        ranked = [each for each in grades if each.rank]
        span = f"; allowing for luck, it could be from {grade.best_rank} to {grade.worst_rank}"
        unsure = grade.best_rank != grade.worst_rank
        yield f"Rank            {grade.rank} of {len(ranked)}{span * unsure}"
        yield f"Tier            {grade.tier} of {ranked[-1].tier}"
    if grade.mean is not None:
        yield f"Mean profit     {_with_margin(grade.mean, grade.ci95)} in {grade.games:,} games"
    if grade.lead is not None:
        yield f"Lead            {_with_margin(grade.lead, grade.lead_ci95, '+')} over the class"
    if grade.house_mean is not None:
        scores = [each.house_mean for each in grades if each.house_mean is not None]
        place = f", {grade.house_rank} of {len(scores)}" if grade.house_rank else ""
        late = ", by the files that came late" * grade.late
        yield f"House score     {_with_margin(grade.house_mean, grade.house_ci95)}{place}{late}"
    house = " The house score is your mean profit among fixed rivals."
    yield "\n± gives a 95% interval." + house * (grade.house_mean is not None)


def _gap(own: Floats, best: Sequence[Floats]) -> Iterator[str]:
    parts = split_gap([own], [np.mean(best, axis=0)])
    total = sum(part.amount for part in parts)
    yield f"Beside the best {len(best)} other teams, you earn {total:+z,.0f} a game:"
    for part in sorted(parts, key=lambda part: part.amount):
        if round(part.amount):
            figures = f"{part.measure}: you {part.a}, they {part.b}"
            yield f"  {part.label:<16}{part.amount:>+9,.0f}   {figures}"


def _faults(store: Store, round: str) -> dict[str, Counter[str]]:
    """For each agent, the days that it missed for each reason."""
    days: dict[str, Counter[str]] = {}
    for agent, stored in store.query(
        "SELECT agent, faults FROM games JOIN seats USING (game) "
        "WHERE round = ? AND missed ORDER BY game",
        round,
    ):
        for fault in parse_faults(stored):
            days.setdefault(agent, Counter())[brief_reason(fault)] += fault.days
    return days


def _missed_days(grade: Grade, reasons: Counter[str]) -> Iterator[str]:
    if grade.missed:
        yield f"You missed {grade.missed:,} days, on which your old orders stood."
        for reason, days in reasons.most_common(MOST_FAULTS):
            yield f"  {days:>7,}  {reason}"


def _validation(grade: Grade, verdict: Verdict) -> Iterator[str]:
    if verdict.reason and not grade.reason:
        yield f"Your later files were rejected, so these scores stand. {verdict.reason}"
    for finding in verdict.findings:
        if finding.level == "warning":
            yield f"Warning: {finding.text}"
    if verdict.log.strip():
        yield "The end of your log from the trial game:"
        yield textwrap.indent(verdict.log.strip("\n"), "  ")
