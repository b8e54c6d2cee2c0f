"""Results go to standard output, and everything else to standard error."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from pydantic_core import to_json
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn

# Markup is off, so that users' text stays text.
stdout = Console(markup=False, highlight=False, emoji=False)
stderr = Console(markup=False, highlight=False, emoji=False, stderr=True)


def print_json(result: Mapping[str, Any]) -> None:
    """Print one JSON object. A figure that does not exist, such as NaN, becomes null."""
    print(to_json(result, inf_nan_mode="null").decode())


@contextmanager
def progress(label: str, total: int, done: int = 0) -> Iterator[Callable[[], None]]:
    """Show a progress bar, or a line at each tenth in a pipe; yield the call that adds one."""
    columns = (*Progress.get_default_columns(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(
        *columns, console=stderr, disable=not stderr.is_terminal, refresh_per_second=4
    ) as bar:
        task = bar.add_task(label, total=total, completed=done)

        def advance() -> None:
            nonlocal done
            done += 1
            bar.advance(task)
            if bar.disable and (done == 1 or done * 10 // total > (done - 1) * 10 // total):
                stderr.print(f"{label} {done}/{total}")

        yield advance
