#!/bin/sh
set -e
for user in evalbroker evalbroker-worker; do
	getent group $user >/dev/null || groupadd --system $user
	getent passwd $user >/dev/null ||
		useradd --system --gid $user --no-create-home --home-dir /var/lib/$user --shell /usr/sbin/nologin $user
done
