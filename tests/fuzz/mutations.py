"""Seeded damage to a valid sample: to its tree of values, to its spelling, or to its bytes."""

import contextlib
import copy
import math
import random

MOST_BYTES = 3_000_000  # Past every reader's limit of size, except that of bid logs.
MARK = "@@mark@@"  # Holds a place for what no writer would write.

NUMBERS = [
    *(0, 1, -1, 2, 16, 17, 64, 255, 1000, 10_000, 10**6, 10**7, 10**9),
    *(2**31 - 1, 2**31, 2**53, 2**63 - 1, -(2**63), 2**64 - 1, 10**400),
    *(-0.0, 0.5, 0.001, 1e-30, 5e-324, 1e30, 1.7e308, math.inf, -math.inf, math.nan),
]
TEXTS = [
    *("", " ", "-", ".", "..", "x", "\0", "\n", '"', "\ud800", "é", "１２", "İ", "{0}", "%s", "=1"),
    *("1e999", "1,5", "1.000,5", "$1", "5%", "Total", "0001-01-01", "9999-12-31 23:59:59-23:59"),
    *("9" * 400, "a" * 300, "a" * 60_000, " " * 60_000 + "a", "1," * 30_000),
]
ODD = [*NUMBERS, *TEXTS, None, True, False, b"", b"\xff" * 7, [], {}, [[]], {"": {}}]
SCRAPS = [
    *(bytes([byte]) for byte in b"\0\xff\r\n\t \"'\\,;.=[]{}#9TnA\x91\x81"),
    *(
        b"\xef\xbb\xbf",
        b"a.",
        b'"",',
        b"\x7f\xff\xff\xff",
        b"\xff\xff\xff\xff",
        b"\xff\xff\xff\x07",
    ),
]
COUNTS = [1, 1, 1, 1, 2, 2, 3, 17, 300, 5000, 100_000]


def inputs(reader, seed):
    """The reader's known hard cases, and then mutations of its samples without end."""
    yield from reader.hard_cases()
    rng = random.Random(seed)
    while True:
        sample = rng.choice(reader.samples)
        mutate = rng.choice([_values, _values, _values, _repeats, _spelling, _bytes, _bytes])
        # A format cannot hold every value, as TOML has no null.
        with contextlib.suppress(TypeError, ValueError, OverflowError):
            yield mutate(reader, copy.deepcopy(sample), rng)[:MOST_BYTES]


def _place(tree, rng):
    """A list or dict, and one of its keys. Shallow places are as likely as the many deep ones."""
    while True:
        key = rng.choice(list(tree) if isinstance(tree, dict) else range(len(tree)))
        if not (isinstance(tree[key], dict | list) and tree[key]) or rng.random() < 0.15:
            return tree, key
        tree = tree[key]


def _values(reader, tree, rng):
    for _ in range(rng.choice([1, 1, 2, 4])):
        if tree:
            _change(*_place(tree, rng), rng)
    return reader.dump(tree)


def _repeats(reader, tree, rng):
    """Many of one item in a list, or of one value under new keys."""
    parent, key = _place(tree, rng)
    count = min(rng.choice(COUNTS), MOST_BYTES // (len(repr(parent[key])) + 10))
    if isinstance(parent, list):
        parent[key:key] = [parent[key]] * count
    else:
        parent |= {f"{key}{number}": parent[key] for number in range(count)}
    return reader.dump(tree)


def _change(parent, key, rng):
    value = parent[key]
    like = TEXTS if isinstance(value, str) else NUMBERS
    match rng.randrange(8):
        case 0:
            del parent[key]
        case 1 if isinstance(parent, dict):
            parent[rng.choice(TEXTS)] = value
        case 2:
            parent[key] = copy.deepcopy(rng.choice([*ODD, [value], {"a": value}]))
        case 3:
            other, place = _place(parent, rng)
            parent[key] = copy.deepcopy(other[place])
        case 4 if isinstance(parent, list):
            parent[:] = [rng.choice(like)] * min(len(parent), 500)
        case 5 if isinstance(value, int | float):
            parent[key] = type(value)(rng.choice([0, 0.5, 0.9, 2, 10, 100])) * value
        case 6 if isinstance(parent, list):  # Figures that still agree with each other.
            factor = rng.choice(NUMBERS)
            parent[:] = [factor * one if isinstance(one, int | float) else one for one in parent]
        case _:
            parent[key] = rng.choice(like)


def _spelling(reader, tree, rng):
    """A key given twice, or a value from the format's own extremes."""
    parent, key = _place(tree, rng)
    if isinstance(parent, dict) and rng.random() < 0.3:
        parent[MARK] = rng.choice([parent[key], *NUMBERS])
        return reader.dump(tree).replace(reader.spell(MARK), reader.spell(key))
    parent[key] = MARK
    extreme = rng.choice(reader.extremes(rng.choice(COUNTS)))
    return reader.dump(tree).replace(reader.spell(MARK), extreme)


def _bytes(reader, tree, rng):
    data = bytearray(reader.dump(tree))
    for _ in range(rng.choice([1, 1, 2, 8])):
        at, scrap = rng.randint(0, len(data)), rng.choice(SCRAPS)
        end = at + rng.choice([1, 4, 30])
        match rng.randrange(8):
            case 0:
                del data[at : rng.choice([end, end, None])]
            case 1:
                data[at:at] = rng.choice([scrap, data[at:end]]) * rng.choice(COUNTS)
            case 2 | 3 | 4:
                data[at : at + len(scrap)] = scrap
            case _:
                data[at : at + 1] = rng.randbytes(1)
    return bytes(data)
