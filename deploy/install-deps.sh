#!/bin/sh
# Installs the system packages that are missing for each purpose named:
#
#   install-deps.sh [build] [test] [python] [venv] [vm] [lint]
#
# It installs on Debian and Ubuntu, and names the packages elsewhere.
set -eu
PATH=$PATH:/usr/sbin:/sbin

have() { command -v "$1" >/dev/null 2>&1; }

have_postgres() {
	have initdb || ls /usr/lib/postgresql/*/bin/initdb >/dev/null 2>&1
}

have_module() {
	"${PYTHON:-/usr/bin/python3}" -c 'import importlib.util, sys; sys.exit(not importlib.util.find_spec(sys.argv[1]))' "$1" 2>/dev/null
}

# lacks DEBIAN FEDORA HOMEBREW notes a missing package by its name on each system.
debian='' fedora='' homebrew='' pip=''
lacks() { debian="$debian $1" fedora="$fedora $2" homebrew="$homebrew${3:+ $3}"; }

find_missing() {
	for purpose; do
		case $purpose in
		build)
			have "${CC:-cc}" || have gcc || lacks 'gcc libc6-dev' gcc ''
			have pkg-config || lacks pkg-config pkgconf-pkg-config pkgconf
			pkg-config --exists libzmq 2>/dev/null || lacks libzmq3-dev zeromq-devel zeromq
			;;
		test)
			have_postgres || lacks postgresql postgresql-server postgresql
			have pgbouncer || lacks pgbouncer pgbouncer pgbouncer
			have haproxy || lacks haproxy haproxy haproxy
			[ "$(uname)" != Linux ] || have bwrap || lacks bubblewrap bubblewrap ''
			have chromium || lacks chromium chromium chromium
			have promtool || lacks promtool prometheus prometheus
			have curl || lacks curl curl curl
			have openssl || lacks openssl openssl openssl
			;;
		python)
			for module in zmq cloudpickle pytest pandas hatchling pip flask requests; do
				have_module $module && continue
				lacks python3-$module python3-$module ''
				[ $module != zmq ] || module=pyzmq
				pip="$pip $module"
			done
			have git || lacks git git git
			find_missing venv
			;;
		venv)
			have_module ensurepip || lacks python3-venv python3 python
			;;
		vm)
			have qemu-system-x86_64 || lacks qemu-system-x86 qemu-system-x86 qemu
			have cpio || lacks cpio cpio cpio
			have bwrap || lacks bubblewrap bubblewrap ''
			;;
		lint)
			have npm || lacks npm npm node
			;;
		*)
			echo "usage: $0 [build] [test] [python] [venv] [vm] [lint]" >&2
			exit 2
			;;
		esac
	done
}

# Tests start servers of their own, so the packages' services are neither started nor enabled.
apt_install() {
	policy=/usr/sbin/policy-rc.d
	if [ ! -e $policy ]; then
		trap 'rm -f $policy' EXIT
		trap 'exit 1' HUP INT TERM
		printf '#!/bin/sh\nexit 101\n' >$policy
		chmod +x $policy
	fi
	apt-get update -qq
	packages='' services=''
	for package; do
		# Before Debian 13, promtool is part of prometheus.
		if [ "$package" = promtool ] && ! apt-cache show promtool 2>/dev/null | grep -q '^Package:'; then
			package=prometheus
		fi
		packages="$packages $package"
		case $package in
		postgresql | pgbouncer | haproxy | prometheus) services="$services $package" ;;
		esac
	done
	# shellcheck disable=SC2086 # a list of words
	DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $packages
	if [ -n "$services" ] && [ -d /run/systemd/system ]; then
		# shellcheck disable=SC2086
		systemctl disable $services
	fi
}

if [ "${1-}" = --as-root ]; then
	shift
	apt_install "$@"
	exit
fi

find_missing "$@"
[ -n "$debian" ] || exit 0

if ! have apt-get; then
	cat >&2 <<-END
		Some packages are missing. Install them, then run make again.
		  Debian, Ubuntu: apt-get install$debian
		  Fedora, RHEL:   dnf install$fedora
		  macOS:          xcode-select --install${homebrew:+; brew install$homebrew}${pip:+; python3 -m pip install$pip}
	END
	exit 1
fi

sudo=''
if [ "$(id -u)" -ne 0 ]; then
	if ! have sudo; then
		echo "Some packages are missing. As root, run: apt-get install$debian" >&2
		exit 1
	fi
	sudo=sudo
fi
echo "Installing missing packages with ${sudo:+sudo }apt-get:$debian" >&2
# shellcheck disable=SC2086
$sudo sh "$0" --as-root $debian
