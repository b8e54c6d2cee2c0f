"""The entry point. Ctrl-C is quiet even while the commands are still being imported."""

import sys


def run() -> None:
    try:
        from adarena_cli.main import main

        main()
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    run()
