"""The pages, as pieces of HTML for the site or a report to frame."""

import functools
import math
from datetime import UTC, datetime
from typing import Any, Final, NamedTuple
from urllib.parse import quote, urlencode

from markupsafe import Markup

from adarena_server.results.store import Round
from adarena_server.web import view_data
from adarena_server.web.agent_data import agent_figures
from adarena_server.web.game_data import game_figures
from adarena_server.web.live import Live, ScheduledRound
from adarena_server.web.markup import render
from adarena_server.web.round_cache import RoundCache
from adarena_server.web.view_data import NEWEST_FIRST, ViewData, entrant_of

GAMES_A_PAGE: Final = 50
RECENT_GAMES: Final = 8
LINKS_KEPT: Final = 4096  # Quoting them afresh would take a fifth of a page's time.
HISTORIES_A_VISIT: Final = 16  # Unread games that an agent's page reads itself before it shows.


class NotFound(Exception):
    """The text says what there is none of."""


class WebPage(NamedTuple):
    """The links at the top of the page keep to its `round`."""

    title: str
    html: Markup
    round: str | None = None


class Pages:
    """For the site if `served`, or else for a report. A round that is not given is the latest."""

    def __init__(self, cache: RoundCache, *, served: bool) -> None:
        self.cache, self._served = cache, served
        self.root = "./" if served else "#/"
        self._tables: dict[str, tuple[object, list[ViewData]]] = {}
        self.href = functools.lru_cache(LINKS_KEPT)(self._href)

    def _href(self, *path: object, **query: object) -> str:
        """A page has one address, which names its round, so that it shows the same for good."""
        defaults = {"page": 1, "sort": NEWEST_FIRST}
        given = {
            key: query[key]
            for key in ("round", "agent", "beside", "sort", "page")
            if query.get(key) not in (None, defaults.get(key))
        }
        tail = f"?{urlencode(given)}" if given else ""
        return self.root + "/".join(quote(str(part), safe="") for part in path) + tail

    def _page(self, title: str, template: str, /, **context: Any) -> WebPage:
        html = render(template, href=self.href, served=self._served, **context)
        return WebPage(title, html, context.get("round"))

    def _round(self, name: str | None, agent: str | None = None) -> str:
        name = name or (self.cache.front if agent is None else self.cache.latest(agent))
        if agent is not None and (name is None or agent not in self.cache.by_agent.get(name, ())):
            raise NotFound(f"No finished game of {agent} is here.")
        if name not in self.cache.rounds:
            raise NotFound(f"There is no round {name}." if name else "No round has begun.")
        return str(name)

    def _table(self, name: str, live: Live | None) -> list[ViewData]:
        revoked = live.revoked if live else frozenset()
        state = self.cache.version, revoked
        if name not in self._tables or self._tables[name][0] != state:
            self._tables[name] = state, view_data.standing_figures(self.cache, name, revoked)
        return self._tables[name][1]

    def _planned(self, name: str | None, live: Live | None) -> ScheduledRound | None:
        """The round of this name, if it has yet to begin."""
        if live is None or name in self.cache.rounds:
            return None
        return next((each for each in live.schedule if each.name == name), None)

    def standing_figures(self, round: str | None, live: Live | None = None) -> ViewData:
        if self._planned(round, live) or not (round or self.cache.rounds):
            return {"round": round or None, "games": 0, "standings": []}
        name = self._round(round)
        return view_data.round_figures(self.cache, name) | {"standings": self._table(name, live)}

    def _round_of(self, number: int) -> Round:
        found = self.cache.store.query("SELECT round FROM games WHERE game = ?", number)
        if not found or found[0][0] not in self.cache.rounds:
            raise NotFound(f"Game {number} does not exist, or has not finished.")
        return self.cache.rounds[found[0][0]]

    def game_figures(self, number: int, viewer: str | None = None) -> ViewData:
        round = self._round_of(number)
        return game_figures(self.cache.store.record(number), round, viewer)

    def round_to_download(self, name: str) -> Round:
        if reason := view_data.why_no_download(self.cache, name := self._round(name)):
            raise NotFound(reason)
        return self.cache.rounds[name]

    def game_to_download(self, number: int) -> Round:
        """Its round."""
        if (round := self._round_of(number)).open:
            raise NotFound(f"Game {number} is secret until {round.name} ends.")
        return round

    def title(self, live: Live | None) -> str:
        return (live and live.title) or self.cache.title

    def standings(self, round: str | None, live: Live | None) -> WebPage:
        shown = self.standing_figures(round, live)
        name, table = shown["round"], shown["standings"]
        begun = self.cache.rounds.get(name)
        scheduled = (
            next((each for each in live.schedule if each.name == name), None) if live else None
        )
        playing = {entrant_of(row["agent"]) for row in table}
        return self._page(
            f"Standings of {name}" if name else "Standings",
            "standings.html",
            **shown,
            title=self.title(live),
            live=live,
            now=datetime.now(UTC),
            rounds=list(self.cache.rounds),
            begun=bool(begun),
            scheduled=scheduled,
            outcome=view_data.outcome(begun, table, live) if begun else None,
            waiting=[agent for agent in _field(begun, scheduled, live) if agent not in playing],
            recent=self._summaries(name, None, NEWEST_FIRST, RECENT_GAMES) if begun else [],
        )

    def _summaries(self, round: str, agent: str | None, sort: str, count: int) -> list[ViewData]:
        numbers = view_data.sorted_games(self.cache, round, agent, sort) or []
        return view_data.game_summaries(self.cache, round, numbers[:count])

    def games(
        self,
        round: str | None,
        agent: str | None,
        page: int,
        sort: str = NEWEST_FIRST,
        live: Live | None = None,
    ) -> WebPage:
        if self._planned(round, live) or not (round or agent or self.cache.rounds):
            return self.message("Games", "No game has finished yet.", changes=True)
        name = self._round(round, agent)
        numbers = view_data.sorted_games(self.cache, name, agent, sort)
        if numbers is None:
            raise NotFound(f"These games cannot be sorted by {sort}.")
        last = max(1, math.ceil(len(numbers) / GAMES_A_PAGE))
        if not 1 <= page <= last:
            raise NotFound(f"The pages of this list go from 1 to {last}.")
        listed = numbers[(page - 1) * GAMES_A_PAGE : page * GAMES_A_PAGE]
        return self._page(
            f"Games of {agent} in {name}" if agent else f"Games of {name}",
            "games.html",
            games=view_data.game_summaries(self.cache, name, listed),
            rounds=self._rounds_of(agent),
            round=name,
            agent=agent,
            count=len(numbers),
            sort=sort,
            page=page,
            last=last,
        )

    def game(self, number: int, viewer: str | None = None) -> WebPage:
        """The entrant who is the `viewer` sees her own orders even while the round is open."""
        return self._page(f"Game {number}", "game.html", **self.game_figures(number, viewer))

    def agent(
        self, agent: str, round: str | None, live: Live | None, beside: str | None = None
    ) -> WebPage:
        if live and agent in live.entrants and not self.cache.latest(agent):
            uploads = [name for names in self.cache.by_agent.values() for name in names]
            if not (own := [name for name in uploads if entrant_of(name) == agent]):
                text = "This entrant has not finished a game yet."
                return self.message(agent, text, changes=True)
            agent = own[-1]
        name = self._round(round, agent)
        stored, table = self.cache.rounds[name], self._table(name, live)
        rows = {row["agent"]: row for row in table}
        others = [other for other in rows if other != agent]
        if beside is not None and beside not in others:
            raise NotFound(f"{beside} is not among the rivals of {agent} in {name}.")
        compared = [other for other in stored.settings.get("compared", ()) if other in others]
        agents = [agent, *([beside] if beside else compared or others)][:2]
        self.cache.read_histories(HISTORIES_A_VISIT)
        return self._page(
            f"{agent} beside {beside}" if beside else f"{agent} in {name}",
            "agent.html",
            **agent_figures(self.cache, stored, agents),
            agent=agent,
            standings=[rows[each] for each in agents],
            others=[rows[other] for other in others],
            versions=[o for o in others if live and entrant_of(o) == entrant_of(agent)],
            ranked=sum(row["rank"] is not None for row in table),
            outcome=view_data.outcome(stored, table, live),
            live=live,
            rounds=self._rounds_of(agent),
            round=name,
            recent=self._summaries(name, agent, NEWEST_FIRST, RECENT_GAMES),
            worst=self._summaries(name, agent, "profit", 1)[0],
        )

    def message(self, title: str, text: str, *, changes: bool = False) -> WebPage:
        """A page that `changes` asks for itself again, until there is more to show."""
        return self._page(title, "message.html", heading=title, text=text, changes=changes)

    def _rounds_of(self, agent: str | None) -> list[str]:
        by_agent = self.cache.by_agent
        return [name for name in self.cache.rounds if agent is None or agent in by_agent[name]]


def _field(round: Round | None, scheduled: ScheduledRound | None, live: Live | None) -> list[str]:
    """The entrants who are in this round, or can expect to be."""
    if live is None:
        return []
    settled = round.settings.get("entrants") if round else None
    if settled is None and scheduled and scheduled.after:
        settled = scheduled.entrants or ()
    return [agent for agent in live.entrants if settled is None or agent in settled]
