#!/bin/bash
# Records the walks that tests/unit/test_replay*.c replay. usage: record.sh BUILD
set -eu
build=$1

# NAME, text in one of the thread's frames, then a command that prints a line once it is ready.
record() {
	local file text=$2 pid
	file=tests/samples/walks/$(uname -m)-$1.txt
	shift 2
	coproc workload { exec "$@"; }
	pid=$!
	# shellcheck disable=SC2064
	trap "kill $pid" EXIT
	read -r <&"${workload[0]}"
	sleep 1 # for the last threads to fall asleep
	"$build/replay/record" "$pid" "$text" >"$build/replay/walk.txt"
	mv "$build/replay/walk.txt" "$file"
	trap - EXIT
	kill "$pid"
	wait "$pid" || true
}

java=(/usr/lib/jvm/default-java/bin/java -Xbatch -cp "$build/workloads/JavaTour" JavaTour wait)

record signal inner "$build/workloads/chain" signal 0
record cpython compare /usr/bin/python3 tests/workloads/python_tour.py block
record hotspot-compiled JavaTour.parkCompiled "${java[@]}"
record hotspot-nested JavaTour.initialize "${java[@]}"

for script in tests/replay/*.sh; do
	# shellcheck disable=SC1090
	[ "$script" -ef "$0" ] || . "$script"
done
