"""Names, and the two MQTT topics of each. The topic alone says who sent a message."""

import re
from typing import Final

from adarena_protocol.errors import UserError

MAX_NAME: Final = 40
# Such a name is plain text in a topic, a file name, a URL and a spreadsheet cell.
NAME: Final = re.compile(rf"[^\W_][\w.-]{{0,{MAX_NAME - 1}}}")


def check_name(name: str) -> str:
    if not NAME.fullmatch(name):
        raise UserError(
            f"{name[:80]!r} cannot be a name: use up to {MAX_NAME} letters, digits, '_', '.' "
            "and '-', starting with a letter or digit"
        )
    return name


def to_server(name: str) -> str:
    return f"adarena/{name}/to-server"


def to_agent(name: str) -> str:
    return f"adarena/{name}/to-agent"
