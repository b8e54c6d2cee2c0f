"""The entry point. Ctrl-C is quiet whenever it comes, even while the commands are imported."""

import gc
import signal
import sys
import threading

INTERRUPTED = 128 + signal.SIGINT


def run() -> None:
    sys.unraisablehook = _interrupt_again
    gc.set_threshold(10_000)  # Imports and games make many objects, and few cycles.
    try:
        try:
            from adarena_cli.main import main

            main()
        finally:  # Python still has threads to join and exit handlers to run.
            signal.signal(signal.SIGINT, signal.SIG_DFL)
    except BaseException as error:
        if _follows_interrupt(error):
            sys.unraisablehook = lambda _: None  # Half-built objects fail in their finalisers.
            sys.exit(INTERRUPTED)
        raise


def _interrupt_again(ignored: "sys.UnraisableHookArgs") -> None:
    """Python prints and drops a Ctrl-C that lands in a finaliser, as imports and Numba have."""
    if isinstance(ignored.exc_value, KeyboardInterrupt):
        threading.Timer(0.05, _interrupt).start()
    else:
        sys.__unraisablehook__(ignored)


def _interrupt() -> None:
    from adarena.platforms import interrupt_main_thread

    interrupt_main_thread(signal.SIGINT)


def _follows_interrupt(error: BaseException | None) -> bool:
    """A library that is interrupted may raise an error of its own, such as ImportError."""
    while error and not isinstance(error, KeyboardInterrupt):
        error = error.__context__
    return error is not None


if __name__ == "__main__":
    run()
