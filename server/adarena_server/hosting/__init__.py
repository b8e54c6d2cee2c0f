"""Competitions for other people's agents: accounts, Mosquitto, rounds and the ladder."""
