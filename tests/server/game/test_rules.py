import re
from pathlib import Path

import pytest
from pydantic import ValidationError

from adarena_protocol.errors import UserError
from adarena_protocol.messages import Bundle
from adarena_server.game.game import Game
from adarena_server.game.rules import Rules, dump_rules, load_rules

ROOT = Path(__file__).parents[3]
EXAMPLE = ROOT / "examples" / "rules.toml"


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("rules") / "mine.toml"

    def load(content):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_rules(path)

    return load


def test_a_file_overrides_what_it_names_and_inherits_the_rest(load):
    rules = load('base = "tac2009"\ndays = 7\n[transitions]\nT = { NS = 1 }')
    assert (rules.days, rules.capacity_discount) == (7, 0.995)
    assert rules.transitions == load_rules("tac2009").transitions | {"T": {"NS": 1}}
    assert load("days = 60") == load_rules("tac2010")


def test_the_example_plays():
    game = Game(load_rules(EXAMPLE), 0)
    game.finish([Bundle(bid=[2.0] * 16)] * 12)
    assert (game.day, game.market.promoted_slots) == (30, 2)
    assert game.history.counts[:, :, 0].sum() == 6 * game.history.searches[1:].sum()


def test_a_file_saved_on_windows_is_the_same(load):
    assert load("\ufeff" + EXAMPLE.read_text().replace("\n", "\r\n")) == load_rules(EXAMPLE)


@pytest.mark.parametrize(
    "rules",
    [
        Rules(),
        load_rules(EXAMPLE),
        Rules(promoted_reserve=[1, [1, 2], 3], squashing=0.5, burst_transitions={"T": {"T": 1}}),
        Rules(base="tac2009", promoted_premium=[0, 0.1], promoted_slots=[0, 2]),
    ],
)
def test_rules_survive_toml_and_json(load, rules):
    assert load(dump_rules(rules)) == rules
    assert Rules.model_validate_json(rules.model_dump_json()) == rules
    assert rules in {rules.replace()}


def test_replacing_one_form_of_a_rule_drops_the_other():
    rules = load_rules(EXAMPLE).replace(squashing=1)
    assert (rules.squashing, rules.weights, rules.days) == ((1, 1), None, 30)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("slot = 3", "unknown key 'slot'; did you mean slots"),
        ("Days = 3", "did you mean days"),
        ("[zzz]", "unknown key 'zzz'; use base, days"),
        ('base = "tac2011"', "base: Input should be 'tac2010' or 'tac2009'"),
        ("days = 0", "days: Input should be greater than or equal to 1"),
        ("days = true", "days: Input should be a valid integer"),
        ("advertisers = 65", "less than or equal to 64"),
        ("sale_profit = nan", "sale_profit: Input should be a finite number"),
        ("regular_reserve = [0.5, 0.1]", "0.5 is above 0.1"),
        ("regular_reserve = [1, 2, 3, 4]", "or one of those for F0, F1 and F2"),
        ("squashing = [0, 0.5, 1]", "give a number, or a range"),
        ("capacities = 450", "capacities: give a list of 4 numbers"),
        ("slots = 1\npromoted_slots = 2", "promoted_slots cannot exceed slots"),
        ("squashing = 1\nweights = [[0, 1], [1, 2]]", "give either squashing or weights"),
        ("weights = [[0, 2], [1, 1]]", "[1.0, 1.0] follows [0.0, 2.0]"),
        ("transitions.NS.IS = 0.02", "transitions.NS: the chances add up to 0.02, not to 1"),
        ("transitions.F3.NS = 1", "transitions.F3"),
        ("\n", "is empty"),
        ("days: 3", "not valid TOML"),
        ("days = 3".encode("utf-16"), "save it as UTF-8"),
        pytest.param("#" * 1_000_001, "over the limit of 1,000,000 bytes", id="large"),
        pytest.param("days = " + "[" * 100_000, "nested too deeply", id="deep"),
        pytest.param("a." * 400_000 + "a = 1", "more than 20 parts", id="dotted"),
    ],
)
def test_a_mistake_is_named_with_its_file(load, content, message):
    with pytest.raises(UserError, match=rf"mine\.toml.*{re.escape(message)}"):
        load(content)


def test_a_name_that_is_no_rule_file(tmp_path):
    with pytest.raises(UserError, match="use tac2010, tac2009 or a TOML file"):
        load_rules("tac2011")
    with pytest.raises(UserError, match="cannot read"):
        load_rules(tmp_path)


def test_a_name_too_long_for_a_file_gets_a_short_message():
    with pytest.raises(UserError, match=r"^no rules named x{300}; use"):
        load_rules("x" * 5000)


def test_rules_cannot_be_changed_in_place():
    with pytest.raises(ValidationError, match="frozen"):
        Rules().days = 3


def test_the_manual_lists_every_rule():
    manual = (ROOT / "docs" / "game.md").read_text()
    assert [key for key in Rules.model_fields if f"`{key}`" not in manual] == []
