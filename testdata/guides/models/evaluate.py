"""Usage: evaluate.py BATCH SIZE... Scores models that name the language of a phrase, one for each size of n-gram."""

import csv
import math
import sys
from collections import Counter

import evalbroker

loaded = {}  # A worker process keeps this, even from one batch to the next. So the key has all that a model depends on.


def grams(text, size):
    return [text[i : i + size] for i in range(len(text) - size + 1)]


def predict(size, corpus, text):
    if (size, corpus) not in loaded:
        loaded[size, corpus] = {language: Counter(grams(prose, size)) for language, prose in corpus}
    scores = {
        language: sum(math.log((counts[gram] + 0.1) / counts.total()) for gram in grams(text, size))
        for language, counts in loaded[size, corpus].items()
    }
    print(scores)
    return max(scores, key=scores.get)


def read(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


batch, *sizes = sys.argv[1:]
samples = read("samples.csv")
with evalbroker.Executor(
    batch=batch, resume=True, results="json", headers={"env": "python"}, timeout="1m", wait_for_worker="10m"
) as fleet:
    corpus = fleet.put(tuple((row["language"], row["text"]) for row in read("corpus.csv")))
    calls = {
        size: [fleet.options(row={"size": size, **s}).submit(predict, size, corpus, s["text"]) for s in samples]
        for size in map(int, sizes)
    }
    for size, answers in calls.items():
        right = sum(answer.result() == s["language"] for answer, s in zip(answers, samples, strict=True))
        print(f"size {size}: {right} of {len(samples)}")
