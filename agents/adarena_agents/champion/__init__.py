"""The strongest built-in bidder: it forecasts users and prices, and plans its capacity."""

from adarena_agents.champion.bidder import Champion

__all__ = ["Champion"]
