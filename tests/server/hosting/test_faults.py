from benchmarks.faults import ordeal


def test_a_round_comes_through_kills_and_a_bad_line(tmp_path, mosquitto_path):
    outcome = ordeal(tmp_path, games=16, entrants=2, kills=1, chance=0.006, seed=1)
    assert outcome.faults == []
    assert outcome.kills == {"agent": 1, "broker": 1, "server": 1}
    assert outcome.mishaps
