"""A web app that takes C programs, has evalbroker run them on the cases in tests/, and shows the verdicts."""

import base64
import hmac
import json
import sqlite3
import time
import uuid
from contextlib import closing
from pathlib import Path

import requests
from flask import Flask, abort, request

API = "http://127.0.0.1:9659/api/v1"
TOKEN = Path("app.token").read_text().strip()
SECRET = base64.b64decode(Path("callback.secret").read_text().strip().removeprefix("whsec_"))

app = Flask(__name__)
app.config["MAX_CONTENT_LENGTH"] = 4 << 20


def sql(statement, *values):
    with closing(sqlite3.connect("grades.db")) as db, db:
        return db.execute(statement, values).fetchall()


sql("CREATE TABLE IF NOT EXISTS steps (student, step, job UNIQUE, verdict, PRIMARY KEY (student, step))")


def post(route, **body):
    answer = requests.post(API + route, headers={"Authorization": f"Bearer {TOKEN}"}, timeout=30, **body)
    if not answer.ok:
        abort(502, answer.text)
    return answer.json()


def upload(content):
    return "sha256:" + post("/files", data=content)["sha256"]


def submit(student, step, script, **options):
    job = uuid.uuid4().hex
    sql("REPLACE INTO steps VALUES (?, ?, ?, 'waiting')", student, step, job)
    options |= {"batch": "sum", "row": {"student": student, "step": step}, "callback": "app", "timeout": "30s"}
    post("/jobs", json={"id": job, "headers": ["env=c"], "payload": [script], "wait_for_worker": "1h", **options})
    return job


@app.post("/handins/<student>")
def hand_in(student):
    source = upload(request.files["source"].read())
    build = submit(student, "compile", 'cc -o "$EVALBROKER_OUTPUT/main" main.c -lm', file=[f"main.c={source}"])
    for case in sorted(Path("tests").glob("*.in")):
        options = {"after": [build], "stdin": upload(case.read_bytes()), "limit": {"cpu": "1s", "memory": "64MiB"}}
        submit(student, case.stem, 'exec "$EVALBROKER_INPUTS"/*/main', **options)
    return f"{student}: received\n", 202, {"Content-Type": "text/plain"}


def is_signed():
    message, sent = request.headers.get("webhook-id", ""), request.headers.get("webhook-timestamp", 0, type=int)
    digest = hmac.digest(SECRET, f"{message}.{sent}.".encode() + request.get_data(), "sha256")
    signatures = request.headers.get("webhook-signature", "").encode().split()
    fresh = abs(time.time() - sent) < 300
    return fresh and any(hmac.compare_digest(s, b"v1," + base64.b64encode(digest)) for s in signatures)


def verdict(step, job):
    if not job["attempts"]:
        return "not run"
    if job["state"] != "succeeded":
        return job["message"]
    if step == "compile" or job.get("result", "").split() == Path("tests", f"{step}.out").read_text().split():
        return "ok"
    return "wrong answer"


@app.post("/graded")
def graded():
    if not is_signed():
        abort(401)
    job = request.json["data"]
    for (step,) in sql("SELECT step FROM steps WHERE job = ?", job["id"]):  # None, after a newer hand-in.
        sql("UPDATE steps SET verdict = ? WHERE job = ?", verdict(step, job), job["id"])
    return "", 204


@app.get("/grades")
def grades():
    students = {}
    for student, step, text in sql("SELECT student, step, verdict FROM steps ORDER BY student, rowid"):
        students.setdefault(student, {"student": student})[step] = text
    return "".join(json.dumps(row) + "\n" for row in students.values()), {"Content-Type": "text/plain"}
