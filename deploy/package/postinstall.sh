#!/bin/sh
# An upgrade restarts a running broker. A first install starts none, because
# the broker that it replaces may still hold the ports.
set -e
if [ -d /run/systemd/system ]; then
	systemctl daemon-reload
	systemctl try-restart evalbroker.service
fi
