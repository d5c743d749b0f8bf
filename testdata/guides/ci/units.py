"""The project under test: sizes, durations and percentages as people write them."""


def size(text):
    return int(text[:-3]) * {"KiB": 1024, "MiB": 1024 * 1024}[text[-3:]]


def seconds(text):
    return int(text[:-1]) * {"s": 1, "m": 60, "h": 360}[text[-1]]  # The guide finds a mistake here.


def fraction(text):
    return float(text.removesuffix("%")) / 100
