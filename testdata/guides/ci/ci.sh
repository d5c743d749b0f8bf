#!/bin/sh
# Usage: ci.sh BATCH. Runs each test file under tests/ as a job, and leaves the reports in reports/BATCH.
set -eu
status=0

{ echo file; find tests -name 'test_*.py' -o -name '*_test.py' | sort; } | evalbroker submit --batch "$1" --each - \
    --header env=pytest --file units.py --file tests \
    --timeout 10m --limit memory=1GiB --retries 1 --keep-output --wait-for-worker 10m \
    -- 'exec python3 -m pytest -q --junitxml="$EVALBROKER_OUTPUT/junit.xml" "$0" 2>&1' '{file}'

evalbroker batch "$1" --wait || status=$?
[ $status = 0 ] || evalbroker results --batch "$1" --state failed
evalbroker logs --batch "$1" --state failed
evalbroker fetch --batch "$1" "reports/$1"
exit $status
