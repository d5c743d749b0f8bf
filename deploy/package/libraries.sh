#!/bin/sh
# Prints the versions of glibc and libzmq that an evalbroker program needs, as variables for nfpm.yml.
# Run it inside the module, on the machine that built the program.
set -eu
program=$1

# The newest version among the symbols that it takes from glibc.
glibc=$(objdump -p "$program" | sed -n 's/.* GLIBC_\([0-9.]*\)$/\1/p' | sort -V | tail -n 1)

built=$("$program" version | sed -n 's/.*(libzmq \(4\.[0-9.]*\),.*/\1/p')
: "${glibc:?$program names no version of glibc}" "${built:?$program does not work with this libzmq}"

# pebbe/zmq4 works only with the libzmq that it was compiled with, and with those that its table puts
# in the same group. A line of the table reads "[2]int{3, 5}: 10," for version 4.3.5 in group 10.
table=$(go list -m -f '{{.Dir}}' github.com/pebbe/zmq4)/zmq4.go
below=$(awk -F '[^0-9]+' -v built="$built" '
	/^\t\t\[2\]int\{/ {
		rows++
		if ("4." $3 "." $4 == built) group = $5
		if ($5 == group) last = $4
	}
	END {
		if (!rows) { print "found no table of versions in " FILENAME >"/dev/stderr"; exit 1 }
		split(built, part, ".")
		print "4." part[2] "." (group ? last : part[3]) + 1
	}' "$table")

echo "GLIBC=$glibc LIBZMQ_FROM=$built LIBZMQ_BELOW=$below"
