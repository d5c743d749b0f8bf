import units


def test_kibibytes():
    assert units.size("2KiB") == 2048
