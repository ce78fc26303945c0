# shellcheck shell=bash
# Sourced by record.sh. Other releases are recorded if `make test-runtimes` has fetched them.
for node in /usr/bin/node "${RUNTIMES_DIR:-${build:?}/runtimes}"/nodejs-*/bin/node; do
	[ ! -x "$node" ] || record "node-$("$node" -p 'parseInt(process.versions.node)')" nap \
		"$node" --no-concurrent-recompilation tests/workloads/node_tour.js block
done
