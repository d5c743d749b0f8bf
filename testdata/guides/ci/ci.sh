#!/bin/sh
# Usage: ci.sh BATCH. Runs each file of tests as a job, and leaves the reports in reports/BATCH.
set -eu
status=0

{ echo file; ls tests/test_*.py; } | evalbroker submit --batch "$1" --each - \
    --header env=pytest --file units.py --file tests \
    --timeout 10m --limit memory=1GiB --retries 1 --keep-output --wait-for-worker 10m \
    -- 'python3 -m pytest -q --junitxml="$EVALBROKER_OUTPUT/junit.xml" "$0"' '{file}'

evalbroker batch "$1" --wait || status=$?
evalbroker logs --batch "$1" --state failed
evalbroker fetch --batch "$1" "reports/$1"
exit $status
