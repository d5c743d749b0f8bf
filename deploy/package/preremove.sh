#!/bin/sh
# dpkg says "remove" and rpm says 0 when this is no upgrade. The stored jobs stay.
set -e
case $1 in
remove | 0) [ ! -d /run/systemd/system ] || systemctl disable --now evalbroker-worker.service evalbroker.service ;;
esac
