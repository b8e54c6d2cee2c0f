"""Experiments that repeat runs: the thesis's chapter 6, and comparisons of the optimisers."""
