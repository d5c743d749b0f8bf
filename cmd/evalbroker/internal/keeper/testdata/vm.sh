#!/bin/sh
# Runs the tests of limits with real cgroups, in a virtual machine: as an ordinary user and as
# root. It needs Debian on x86-64, and no privileges. This machine's cgroups are not touched.
#
#   vm.sh CACHE    CACHE is a folder in which to keep the kernel
set -eu
mkdir -p "$1"
cache=$(cd "$1" && pwd)
cd "$(dirname "$0")/.."
root=$(mktemp -d)
trap 'rm -rf "$root" "$root.cpio" "$root.log"' EXIT

if [ ! -e "$cache/vmlinuz" ]; then
	(
		cd "$cache"
		apt-get download "$(apt-cache depends linux-image-cloud-amd64 | awk '/Depends: linux-(image|binary)/ { print $2; exit }')"
		dpkg-deb --fsys-tarfile linux-*.deb | tar -xO --wildcards './boot/vmlinuz-*' >vmlinuz.part
		rm linux-*.deb
		mv vmlinuz.part vmlinuz
	)
fi

chmod 755 "$root"
mkdir -p "$root/usr/bin" "$root/usr/lib" "$root/usr/lib64" "$root/new"
for folder in bin lib lib64; do ln -s "usr/$folder" "$root/$folder"; done
for name in sh bwrap cat chmod chown cp grep head ln mkdir mkfifo mount setpriv setsid sleep switch_root tee umount unshare; do
	program=$(PATH=$PATH:/usr/sbin:/sbin command -v $name)
	cp "$program" "$root/usr/bin/"
	for library in $(ldd "$program" | grep -o '/[^ ]*'); do
		mkdir -p "$root$(dirname "$library")"
		cp -u "$library" "$root$library"
	done
done
cc -pthread -o "$root/usr/bin/subject" testdata/subject.c
CGO_ENABLED=0 go test -c -o "$root/usr/bin/keeper.test" .

# Bubblewrap cannot work in the kernel's first file system, so the machine leaves that.
cat >"$root/init" <<'END'
#!/bin/sh
export PATH=/usr/bin
mount -t tmpfs -o mode=755 tmpfs /new
cp -a /usr /bin /lib /lib64 /tests /new
mkdir /new/proc /new/sys /new/dev /new/tmp
exec switch_root /new /tests
END
cat >"$root/tests" <<'END'
#!/bin/sh
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mount -t cgroup2 cgroup2 /sys/fs/cgroup
chmod 1777 /tmp
cd /sys/fs/cgroup
echo +memory +pids >cgroup.subtree_control
mkdir user root plain
chown -R 1000 user # as systemd does for Delegate=yes

# within CGROUP COMMAND...
within() { sh -c 'echo $$ >"$0/cgroup.procs"; cd /; exec "$@"' "$@"; }
tests='keeper.test -test.v -subject /usr/bin/subject -test.run'
limits='Limits|Usage|Status|Grace'
within plain $tests NotDelegated &&
	within user setpriv --reuid 1000 --regid 1000 --clear-groups $tests "$limits" -cgroup &&
	within root unshare --cgroup --mount sh -c "umount /sys/fs/cgroup; mount -t cgroup2 cgroup2 /sys/fs/cgroup; exec $tests Kernel -cgroup" && # as in a container
	echo 'All passed.'
echo o >/proc/sysrq-trigger
sleep 60
END
chmod +x "$root/init" "$root/tests"
(cd "$root" && find . | cpio --quiet -o -H newc -R 0:0) >"$root.cpio"

timeout 15m qemu-system-x86_64 -accel tcg -m 1024 -nic none -display none -serial stdio -no-reboot \
	-kernel "$cache/vmlinuz" -initrd "$root.cpio" -append 'console=ttyS0 loglevel=1 panic=-1' </dev/null | tee "$root.log"
grep -q '^All passed' "$root.log"
