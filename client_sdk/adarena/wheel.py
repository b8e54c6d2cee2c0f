"""The SDK alone as a wheel, made from the installed files, so that a host can offer its version.

It holds what `client_sdk/pyproject.toml` builds. It has the full install's name, since the two
share files, and a version of its own, so that pip replaces either with the other.
"""

import base64
import hashlib
import io
import re
import zipfile
from collections.abc import Iterator
from functools import cache
from importlib.metadata import PackageNotFoundError, distribution
from importlib.util import find_spec
from pathlib import Path
from typing import Final

PACKAGES: Final = ("adarena", "adarena_cli", "adarena_protocol")
LIBRARIES: Final = (
    "mqtt5",
    "msgpack",
    "msgspec",
    "numpy",
    "pydantic",
    "rich",
    "threadpoolctl",
    "typer",
    "websockets",
)


def requirements() -> list[str]:
    """Those of the full install that the SDK needs."""
    return [line for line in distribution("adarena").requires or () if _name(line) in LIBRARIES]


def installed_versions() -> list[str]:
    """`name==version` for each library that the SDK needs, directly or not."""
    versions: dict[str, str] = {}
    names = list(LIBRARIES)
    for name in names:
        try:
            library = distribution(name)
        except PackageNotFoundError:  # Only another platform needs it.
            continue
        if name not in versions:
            versions[name] = library.version
            names += [_name(line) for line in library.requires or () if "extra" not in line]
    return [f"{name}=={version}" for name, version in sorted(versions.items())]


@cache
def build() -> tuple[str, bytes]:
    """The wheel's file name and contents."""
    ours = distribution("adarena")
    version = f"{ours.version.removesuffix('+sdk')}+sdk"
    about = f"adarena-{version}.dist-info"
    metadata = [
        *("Metadata-Version: 2.1", "Name: adarena", f"Version: {version}"),
        f"Requires-Python: {ours.metadata['Requires-Python']}",
        *(f"Requires-Dist: {line}" for line in requirements()),
    ]
    [script] = ours.entry_points.select(group="console_scripts")
    texts = {
        "METADATA": "\n".join(metadata),
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any",
        "entry_points.txt": f"[console_scripts]\n{script.name} = {script.value}",
    }
    contents = dict(_package_files())
    contents |= {f"{about}/{name}": f"{text}\n".encode() for name, text in texts.items()}
    record = [f"{name},sha256={_digest(data)},{len(data)}" for name, data in contents.items()]
    contents[f"{about}/RECORD"] = "\n".join([*record, f"{about}/RECORD,,\n"]).encode()
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as wheel:
        for name, data in contents.items():
            wheel.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return f"adarena-{version}-py3-none-any.whl", buffer.getvalue()


def _package_files() -> Iterator[tuple[str, bytes]]:
    for spec in map(find_spec, PACKAGES):
        assert spec and spec.origin
        folder = Path(spec.origin).parent
        for path in sorted(folder.rglob("*")):
            if path.suffix in (".py", ".typed", ".template"):
                yield path.relative_to(folder.parent).as_posix(), path.read_bytes()


def _name(requirement: str) -> str:
    return re.split(r"[^\w.-]", requirement)[0].lower().replace("_", "-")


def _digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
