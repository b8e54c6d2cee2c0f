"""The capture is AstonTAC's connection to the original server, for one game of 60 days."""

import collections
import gzip
import json
import math
import struct
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from adarena_protocol.classic.codec import (
    GREETING,
    MAX_ALIAS_BYTES,
    MAX_ALIASES,
    MAX_DEPTH,
    MAX_FRAME,
    ClassicError,
    Constant,
    Decoder,
    Encoder,
    Node,
)

CAPTURE = Path(__file__).parent / "tact-capture"


def stream(direction):
    return gzip.decompress((CAPTURE / f"{direction.replace('_', '-')}.bin.gz").read_bytes())


def decode(data, **options):
    return list(Decoder(**options).feed(data))


def frame(body):
    return struct.pack(">i", len(body)) + body


def alias(number, text):
    return b"A" + struct.pack(">HH", number, len(text)) + text


def plain(node):
    """Comparable whatever holds the children, with NaN equal to itself and 1 unlike 1.0."""
    return node.name, repr(dict(node.attrs)), [plain(child) for child in node.children]


def expected_node(tree):
    kinds = {"i": int, "l": int, "d": float, "s": str, "S": str}
    attrs = {key: kinds[code](value) for key, (code, value) in tree.get("attrs", {}).items()}
    return Node(tree["name"], attrs, [expected_node(child) for child in tree.get("children", [])])


@pytest.mark.parametrize("direction", ["client_to_server", "server_to_client"])
def test_capture_decodes_to_the_expected_values(direction):
    expected = json.loads((CAPTURE / "expected.json").read_text())[direction]
    decoder = Decoder(greeting=direction == "client_to_server")
    nodes = list(decoder.feed(stream(direction)))
    assert len(nodes) == expected["frames"]
    assert len(decoder.aliases) == expected["aliases"]
    assert collections.Counter(node.children[0].name for node in nodes) == expected["counts"]
    for message in expected["messages"]:
        assert plain(nodes[message["frame"]]) == plain(expected_node(message["message"]))


def test_encoder_writes_the_java_clients_very_bytes():
    data, encoder = stream("client_to_server"), Encoder()
    assert GREETING + b"".join(map(encoder.encode, decode(data, greeting=True))) == data


def test_stream_may_be_cut_anywhere():
    data, decoder = stream("client_to_server")[:4000], Decoder(greeting=True)
    bytewise = [node for at in range(len(data)) for node in decoder.feed(data[at : at + 1])]
    assert len(bytewise) == 6
    assert list(map(plain, bytewise)) == list(map(plain, decode(data, greeting=True)))


names = st.text(max_size=8)
attrs = st.dictionaries(names, st.integers(-(2**63), 2**63 - 1) | st.floats() | st.text())
trees = st.recursive(
    st.builds(Node, names, attrs, st.just([])),
    lambda inner: st.builds(Node, names, attrs, st.lists(inner | inner.map(Constant._make))),
    max_leaves=8,
)


@given(st.lists(trees, max_size=3))
def test_any_trees_survive_a_connection(nodes):
    encoder = Encoder()
    data = b"".join(map(encoder.encode, nodes * 2))
    assert list(map(plain, decode(data))) == list(map(plain, nodes * 2))


def test_text_is_in_javas_modified_utf8():
    data = Encoder().encode(Node("n", {"k": "é\0😀"}))
    assert data.endswith(b"\x00\x0a\xc3\xa9\xc0\x80\xed\xa0\xbd\xed\xb8\x80")


def test_records_that_the_capture_lacks():
    header = b"\x02\x00\x00" + b"f\x00\x01" + b"I\x00\x02"
    body = alias(0, b"row") + alias(1, b"x") + alias(2, b"ns") + b"N" + header
    body += struct.pack(">fH2i", 0.5, 2, 7, -1) + b"T" + struct.pack(">fH", math.inf, 0)
    assert decode(frame(body)) == [
        Node("row", {"x": 0.5, "ns": (7, -1)}, []),
        Node("row", {"x": math.inf, "ns": ()}, []),
    ]


def nested(depth):
    return alias(0, b"n") + b"n\0\0\0" * depth + b"\n" * depth


def aliases(count):
    return b"".join(alias(number, b"x") for number in range(count))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (struct.pack(">i", MAX_FRAME + 1), "the limit is"),
        (struct.pack(">i", -1), "-1 bytes"),
        (frame(nested(MAX_DEPTH + 1)), "nested"),
        (frame(aliases(MAX_ALIASES + 1)), "aliases"),
        (frame(alias(0, b"x" * (MAX_ALIAS_BYTES + 1))), "longer than"),
        (frame(alias(0, b"x") + alias(0, b"y")), "twice"),
        (frame(alias(0, b"\xff")), "UTF-8"),
        (frame(alias(0, b"\xed\xa0\xbd")), "UTF-8"),
        (frame(alias(0, b"abc")[:-1]), "middle of a record"),
        (frame(b"N\0\0\x07"), "alias 7"),
        (frame(nested(1)[:-1]), "inside a node"),
        (frame(nested(1) + b"N\x01\0\0"), "middle of a record"),
        (frame(nested(1) + b"N\x01\0\0?\0\0\0\0"), "type 0x3f"),
        (frame(b"\n"), "0x0a"),
        (frame(b"T"), "0x54"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_frames_are_refused_with_the_cause(data, cause):
    with pytest.raises(ClassicError, match=cause):
        decode(data)


def test_frames_at_the_limits_are_read():
    assert len(decode(frame(nested(MAX_DEPTH)))) == 1
    assert decode(frame(aliases(MAX_ALIASES))) == []
    assert decode(frame(alias(0, b"x" * MAX_ALIAS_BYTES))) == []


def test_another_protocol_is_refused_at_its_first_byte():
    with pytest.raises(ClassicError, match="TACT"):
        decode(b"G", greeting=True)
