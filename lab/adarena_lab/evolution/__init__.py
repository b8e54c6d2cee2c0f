"""Evolving bidders. docs/evolution.md is the manual."""
