"""Passwords, hashed the way that Mosquitto's password file wants them."""

import hashlib
import secrets
from base64 import b64decode, b64encode
from typing import Final

# Mosquitto's own default. A password here is 128 random bits, so stretching it adds nothing, and
# would let a stranger's failed logins keep the broker busy.
ITERATIONS: Final = 101
SALT_BYTES: Final = 12
HASH_PATTERN: Final = rf"^\$7\${ITERATIONS}\$[A-Za-z0-9+/]{{16}}\$[A-Za-z0-9+/]{{86}}==$"


def new_password() -> str:
    return secrets.token_hex(16)


def hash_password(password: str, salt: bytes | None = None) -> str:
    salt = salt or secrets.token_bytes(SALT_BYTES)
    digest = hashlib.pbkdf2_hmac("sha512", password.encode(errors="replace"), salt, ITERATIONS)
    return f"$7${ITERATIONS}${b64encode(salt).decode()}${b64encode(digest).decode()}"


def matches(password: str, hashed: str) -> bool:
    salt = b64decode(hashed.split("$")[3])
    return secrets.compare_digest(hash_password(password, salt), hashed)
