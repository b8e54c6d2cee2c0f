"""What an advertiser answers each day."""

import contextlib
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from adarena_protocol.queries import GENERIC, PRODUCTS, QUERIES, Query

PerQuery = float | str | Sequence[Any] | NDArray[Any] | Mapping[Any, Any]

_query_number = lru_cache(maxsize=256)(Query.parse)


class Bids:
    """Changes to the standing orders: whatever is left out, or None, stays as it was.

    Each of `bid`, `ad` and `limit` is sixteen values in query order, one value for every query,
    or a mapping from query to value. An ad is `"generic"` or a product, such as `"pg/tv"` or
    `Query.PG_TV`. A limit of `math.inf` lifts the limit.

    >>> bids = Bids(bid=1.0, ad={"pg/tv": "pg/tv"}, total_limit=500)
    >>> bids.bid[Query.PG_TV] = 1.5
    >>> bids.set("empty", bid=0).bid[:2].tolist()
    [0.0, 1.0]
    """

    __slots__ = ("_ad", "_bid", "_limit", "_own", "total_limit")

    def __init__(
        self,
        bid: PerQuery | None = None,
        ad: PerQuery | None = None,
        limit: PerQuery | None = None,
        total_limit: float | None = None,
    ) -> None:
        # Kept as given until someone asks for an array, which most agents never do.
        self._bid, self._ad, self._limit = bid, ad, limit
        self._own: dict[str, NDArray[Any]] = {}
        self.total_limit = total_limit

    @property
    def bid(self) -> NDArray[Any]:
        return self._array("_bid")

    @bid.setter
    def bid(self, values: PerQuery | None) -> None:
        self._bid = values

    @property
    def ad(self) -> NDArray[Any]:
        return self._array("_ad")

    @ad.setter
    def ad(self, values: PerQuery | None) -> None:
        self._ad = values

    @property
    def limit(self) -> NDArray[Any]:
        return self._array("_limit")

    @limit.setter
    def limit(self, values: PerQuery | None) -> None:
        self._limit = values

    def set(
        self,
        query: str | int,
        bid: float | None = None,
        ad: str | int | None = None,
        limit: float | None = None,
    ) -> Self:
        """Change one query's orders."""
        for name, value in (("_bid", bid), ("_ad", ad), ("_limit", limit)):
            if value is not None:
                self._array(name)[Query.parse(query)] = value
        return self

    def fields(self) -> dict[str, Any]:
        """The fields of a bundle that are given, as plain values that are yet to be checked."""
        fields: dict[str, Any] = {}
        if self._bid is not None:
            fields["bid"] = _listed(self._bid)
        if self._ad is not None:
            fields["ad"] = _numbered(self._ad)
        if self._limit is not None:
            fields["limit"] = _listed(self._limit)
        if self.total_limit is not None:
            fields["total_limit"] = self.total_limit
        return fields

    def _array(self, name: str) -> NDArray[Any]:
        """The column as an array that can take any value of its kind, and is not the caller's."""
        given = getattr(self, name)
        if name in self._own and self._own[name] is given:
            return self._own[name]
        values = [None] * len(QUERIES) if given is None else _listed(given)
        kind = object if name == "_ad" or None in values else np.float64
        array = self._own[name] = np.array(values, dtype=kind)
        setattr(self, name, array)
        return array

    def __repr__(self) -> str:
        given = (f"{name}={value}" for name, value in self.fields().items())
        return f"Bids({', '.join(given)})"


def _listed(values: Any) -> list[Any]:
    """A list that is not the caller's."""
    if isinstance(values, np.ndarray):
        listed = values.tolist()
        return listed if values.ndim else [listed] * len(QUERIES)
    if isinstance(values, list):
        return values.copy()
    if isinstance(values, (dict, Mapping)):  # The test for a plain `dict` is far quicker.
        listed = [None] * len(QUERIES)
        for query, value in values.items():
            listed[_query_number(query)] = value
        return listed
    return [values] * len(QUERIES) if np.isscalar(values) else list(values)


def _numbered(ads: Any) -> list[Any]:
    if isinstance(ads, np.ndarray) and ads.dtype.kind == "i":
        return _listed(ads)
    return list(map(_ad_number, _listed(ads)))


@lru_cache(maxsize=256)
def _ad_number(ad: str | int | None) -> int | None:
    if ad is None:
        return None
    with contextlib.suppress(ValueError):
        query = Query.parse(GENERIC if str(ad).lower() == "generic" else ad)
        if query == GENERIC or query in PRODUCTS:
            return int(query)
    raise ValueError(f'{ad!r:.80} is not an ad; use "generic" or a product, such as "pg/tv"')
