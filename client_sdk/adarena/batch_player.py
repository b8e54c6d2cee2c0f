"""One instance of a batch bidder: out come valid bids for all its rows, or an exception."""

import asyncio
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Final, cast

import numpy as np
from msgspec.structs import asdict, replace

from adarena.batch import BatchAgent, BatchBids, plays_batches
from adarena.loading import Bidder
from adarena.player import RefusedBids
from adarena.report import BatchReport
from adarena_protocol.messages import MAX_BID, NO_CHANGE, Bundle, GameInfo, as_bundle
from adarena_protocol.queries import GENERIC, PRODUCTS

# What an agent's code may raise, short of the user's Ctrl-C or a deadline's interrupt.
AGENT_ERRORS: Final = (Exception, SystemExit, asyncio.CancelledError)
ALONE: Final = object()

_least, _most = np.minimum.reduce, np.maximum.reduce  # Half the cost of the arrays' own methods.


class BatchPlayer:
    """One instance of a batch bidder. It catches nothing: one row's fault would cost them all."""

    def __init__(
        self, bidder: Bidder, infos: Sequence[GameInfo], params: Sequence[Mapping[str, Any]]
    ) -> None:
        """`params` are all of each row's settings, the bidder's own included."""
        self._bidder, self._infos, self._params = bidder, infos, params
        self.agent: BatchAgent | None = None

    def ask(self, reports: BatchReport) -> BatchBids:
        """Valid bids in full shape, or `RefusedBids`."""
        with self._bidder.scope:
            if self.agent is None:
                cls = cast(type[BatchAgent], self._bidder.cls)
                self.agent = cls.create_batch(self._infos, self._params)
            bids = self.agent.ask(reports)
        if not _all_valid(bids):
            try:
                for bundle in as_bundles(bids, range(len(reports)), reports.day):
                    as_bundle(asdict(bundle))
            except ValueError as error:
                name = self._bidder.cls.__name__
                raise RefusedBids(f"{name} gave {error}") from None
        return bids

    def finish(self, reports: BatchReport) -> None:
        if self.agent is not None:
            with self._bidder.scope:
                self.agent.finish_batch(reports)


def _all_valid(bids: BatchBids) -> bool:
    """What `Bundle` checks, for all rows at once. NaN fails every comparison."""
    bid, ad, limit, total_limit = bids
    return bool(
        (bid is None or (_least(bid, None) >= 0 and _most(bid, None) <= MAX_BID))
        and (limit is None or _least(limit, None) >= 0)
        and (total_limit is None or _least(total_limit, None) >= 0)
        and (ad is None or np.all((ad == GENERIC) | (ad >= PRODUCTS[0]) & (ad <= PRODUCTS[-1])))
    )


def as_bundles(bids: BatchBids, games: Sequence[int], day: int) -> list[Bundle]:
    """A bundle for each row, addressed to these games. Nothing is checked."""
    columns = ([None] * len(games) if part is None else part.tolist() for part in bids)
    return [
        replace(NO_CHANGE, game=game, day=day, bid=bid, ad=ad, limit=limit, total_limit=total)
        for game, bid, ad, limit, total in zip(games, *columns, strict=True)
    ]


def batch_key(bidder: Bidder, params: Mapping[str, Any]) -> Hashable:
    """What must be the same for two seats of this class to share an instance, or `ALONE`."""
    if not plays_batches(bidder.cls):
        return ALONE
    try:
        with bidder.scope:
            return cast(type[BatchAgent], bidder.cls).batch_key({**bidder.params, **params})
    except AGENT_ERRORS:  # Bad settings. Alone, it will say what is wrong with them.
        return ALONE
