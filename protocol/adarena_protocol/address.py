"""The one URL that tells an agent where to play and as whom."""

import re
from dataclasses import dataclass, field
from typing import Final, Self
from urllib.parse import parse_qs, quote, unquote, urlsplit

from adarena_protocol.errors import UserError

DEFAULT_PORTS: Final = {"mqtt": 1883, "mqtts": 8883, "tact": 6502}


@dataclass(frozen=True)
class Address:
    """`scheme://name:password@host:port`, with `?pin=` and a certificate's SHA-256 for `mqtts`."""

    scheme: str
    host: str
    port: int
    name: str
    password: str = field(repr=False)
    pin: str | None = None

    @classmethod
    def parse(cls, url: str) -> Self:
        """Raises UserError, whose text never repeats the password."""
        form = "expected mqtt://NAME:PASSWORD@HOST:PORT, or the same with mqtts:// or tact://"
        try:
            parts = urlsplit(url.strip())
            port = parts.port
        except ValueError:
            raise UserError(f"the URL's host or port is malformed; {form}") from None
        if parts.scheme not in DEFAULT_PORTS or not parts.hostname:
            raise UserError(f"that is not a server's URL; {form}")
        if not parts.username or parts.password is None:
            raise UserError(f"the URL has no name and password; {form}")
        pin = parse_qs(parts.query, keep_blank_values=True).get("pin", [None])[0]
        if pin is not None and not (parts.scheme == "mqtts" and re.fullmatch("[0-9a-f]{64}", pin)):
            raise UserError("a pin is 64 hexadecimal digits in an mqtts:// URL; was it cut short?")
        port = port or DEFAULT_PORTS[parts.scheme]
        name, password = unquote(parts.username), unquote(parts.password)
        return cls(parts.scheme, parts.hostname, port, name, password, pin)

    @property
    def place(self) -> str:
        """`host:port`, which is safe to show."""
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def url(self) -> str:
        login = f"{quote(self.name, safe='')}:{quote(self.password, safe='')}"
        return f"{self.scheme}://{login}@{self.place}" + (f"?pin={self.pin}" if self.pin else "")
