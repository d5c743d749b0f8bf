#!/bin/sh
set -eu
case $1 in
compile) # SOURCE
	printf '%s\n' "$2" | cc -include stdio.h -include stdlib.h -x c -o "$EVALBROKER_OUTPUT/program" -
	;;
test) # INPUT EXPECTED. A wrong answer is a result, so the job still succeeds.
	answer=$(echo "$2" | "$EVALBROKER_INPUTS/compile/program") || answer=crashed
	if [ "$answer" = "$3" ]; then echo passed; else echo failed; fi | tee "$EVALBROKER_OUTPUT/verdict"
	;;
score)
	awk '/passed/ { n++ } END { print n + 0 " of " NR }' "$EVALBROKER_INPUTS"/*/verdict
	;;
esac
