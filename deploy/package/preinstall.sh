#!/bin/sh
set -e
getent group evalbroker >/dev/null || groupadd --system evalbroker
getent passwd evalbroker >/dev/null ||
	useradd --system --gid evalbroker --no-create-home --home-dir /var/lib/evalbroker --shell /usr/sbin/nologin evalbroker
