import units


def test_half():
    assert units.fraction("50%") == 0.5
