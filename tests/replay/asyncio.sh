# shellcheck shell=bash
# Sourced by record.sh. It needs the Python 3.14 that `make test-runtimes` fetches.

record_tasks() {
	local folder python pid
	# Python holds each module's full path, which should not be the recorder's own.
	folder=$(mktemp -d)
	ln -s "$(realpath "$1")" "$folder/home"
	cp tests/workloads/asyncio_tour.py "$folder"
	python=(env -i -C "$folder" PYTHONHOME="$folder/home" home/bin/python3 -B)
	coproc workload { exec "${python[@]}" asyncio_tour.py parked; }
	pid=$!
	read -r <&"${workload[0]}"
	sleep 1 # for the last tasks to fall asleep
	"${build:?}/replay/record_tasks" "$pid" "$1"/lib/python3.14/lib-dynload/_asyncio.*.so \
		>"${build:?}/replay/walk.txt"
	sort -u "${build:?}/replay/walk.txt" >tests/samples/walks/asyncio-3.14.txt
	kill "$pid"
	wait "$pid" || true
	rm -r "$folder"
}

asyncio_home=${RUNTIMES_DIR:-${build:?}/runtimes}/python-3.14
[ ! -d "$asyncio_home" ] || record_tasks "$asyncio_home"
