#!/bin/sh
# An upgrade restarts a running broker. A first install starts none, because
# the broker that it replaces may still hold the ports.
set -e
if [ -d /run/systemd/system ]; then
	systemctl daemon-reload
	systemctl try-restart evalbroker.service
	# ReCodEx's unit runs evalbroker once it has our drop-in. Go by the running process:
	# the original broker may still be there, and a restart would lose its queue.
	pid=$(systemctl show --property MainPID --value recodex-broker.service) || pid=0
	if [ "$(cat "/proc/$pid/comm" 2>/dev/null)" = evalbroker ]; then
		systemctl try-restart recodex-broker.service
	fi
fi
