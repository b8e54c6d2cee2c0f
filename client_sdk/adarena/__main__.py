"""`python -m adarena AGENT`: how the server starts an agent, with its address in ADARENA_URL."""

import asyncio
import faulthandler
import gc
import logging
import os
import sys

from adarena.client import connect
from adarena.loading import load_agent
from adarena_protocol.errors import UserError


def main() -> None:
    faulthandler.enable()  # A crash, or the SIGABRT that ends a hang, prints where it was.
    logging.getLogger("adarena").setLevel(logging.ERROR)  # The server logs missed days itself.
    try:
        bidder = load_agent(sys.argv[1])
    except UserError as error:
        print(error, file=sys.stderr)
        sys.exit(os.EX_CONFIG)
    gc.freeze()
    asyncio.run(connect(bidder, os.environ["ADARENA_URL"], spawned=True))


if __name__ == "__main__":
    main()
