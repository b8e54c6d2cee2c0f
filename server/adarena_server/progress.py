"""How work in several stages tells its caller how far it has come."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

# Given a label, a total and the number done, it yields the call that counts one more.
Progress = Callable[[str, int, int], AbstractContextManager[Callable[[], None]]]


def silent(label: str, total: int, done: int) -> AbstractContextManager[Callable[[], None]]:
    return nullcontext(lambda: None)
