"""Benchmarks. Run them all with `python -m benchmarks`."""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # As the command does, before NumPy loads.
