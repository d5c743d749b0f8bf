import units


def test_minutes():
    assert units.seconds("2m") == 120


def test_hours():
    assert units.seconds("1h") == 3600
