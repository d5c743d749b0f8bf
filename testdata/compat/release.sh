#!/bin/sh
# Works on the source of a release, which it takes from the git history.
#
#   release.sh build  COMMIT PROGRAM   builds the release's evalbroker
#   release.sh record COMMIT APIDIFF   writes the record of its exported Go names
set -eu
action=$1 commit=$2 root=$PWD

if ! git cat-file -e "$commit^{commit}" 2>/dev/null; then
	echo "The git history lacks release $commit. In a shallow clone, run: git fetch --unshallow" >&2
	[ "$action" = build ] # The tests that need the program then skip.
	exit
fi

source=$(mktemp -d)
trap 'rm -rf "$source"' EXIT
git archive "$commit" | tar -x -C "$source"
cd "$source"
export GOFLAGS="${GOFLAGS-} -trimpath -buildvcs=false" GOWORK=off

case $action in
build)
	go build -ldflags "-X main.version=$commit" -o "$root/$3" ./cmd/evalbroker
	;;
record)
	module=$(go list -m)
	mkdir -p "$root/testdata/compat/$commit"
	for package in $(go list ./... | grep -v -e '/internal/' -e "^$module/cmd/"); do
		name=$(echo "${package#"$module"/}" | tr / -)
		"$root/$3" -w "$root/testdata/compat/$commit/$name.api" "$package"
	done
	;;
*)
	echo "usage: $0 build COMMIT PROGRAM | record COMMIT APIDIFF" >&2
	exit 2
	;;
esac
