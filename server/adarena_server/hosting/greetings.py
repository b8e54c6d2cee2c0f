"""What an agent is told as it connects: early, on time, late or after the end."""

from adarena_server.hosting.competition import LadderSettings, PlannedRound
from adarena_server.hosting.round_book import RoundBook
from adarena_server.results.store import Round

EARLY = "You are early. The round starts when the other entrants have had time to come."
NOTHING_PLANNED = "No more rounds are planned."
OVER = "The competition is over: there are no more games."


def when(plan: PlannedRound) -> str:
    return f"at {plan.earliest:%Y-%m-%d %H:%M %Z}" if plan.earliest else "next"


def during(round: Round, name: str, book: RoundBook) -> str:
    if name not in round.settings["entrants"]:
        return f"{round.name} is under way, and {name} is not in it."
    if upload := round.settings.get("uploads", {}).get(name):
        return f"{round.name} is under way, with version {upload['version']} of your uploads."
    text = f"{round.name} is under way, with {round.settings['each']} games for {name}."
    if lost := book.forfeits(round.name)[name]:
        text += f" You are late: {lost} of them went ahead without you, and count."
    return text


def missed(name: str, book: RoundBook) -> str:
    """What the entrant lost of the last round that it was in, if that has ended."""
    for round in reversed(book.rounds.values()):
        if name in round.settings.get("left_out", ()):
            return f"{round.name} went ahead without you, as you had no accepted upload."
        if name in round.settings.get("entrants", ()):
            if (
                round.open
                or "uploads" in round.settings
                or not (lost := book.forfeits(round.name)[name])
            ):
                break
            return (
                f"{round.name} has ended, and {lost} of your {round.settings['each']} games in it "
                "went ahead without you."
            )
    return ""


def coming(plan: PlannedRound, name: str, field: list[str] | None) -> str:
    start = f"{plan.name} starts {when(plan)}"
    if field is not None and name not in field:
        return f"{start}, and {name} is not in it."
    if plan.submitted:
        closes = plan.closes_for(name)
        by = f" by {closes:%Y-%m-%d %H:%M %Z}" if closes else ""
        return f"{plan.name} is played by uploads: send yours{by} with adarena submit."
    return start + f", for the best {plan.best}" * bool(plan.best) + "; stay connected for it."


def practice(ladder: LadderSettings, paused: bool) -> str:
    if paused:
        return "The ladder is paused, as the host's disk is nearly full."
    return f"Between rounds, the ladder has games for you every {ladder.every:g} s." * ladder.open
