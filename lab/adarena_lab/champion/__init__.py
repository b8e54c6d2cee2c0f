"""Trains the champion's networks and tunes its settings. See docs/bidders.md."""
