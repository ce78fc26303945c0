#!/bin/sh
# usage: mk/demo.sh BUILD
set -eu

"$1/workloads/demo" >/dev/null &
pid=$!
trap 'kill $pid' EXIT
trap 'exit 130' INT TERM HUP

echo
echo "A toy server with no frame pointers runs as PID $pid. Where does it wait?"
echo "\$ $1/bin/offcputime -p $pid -f 2 > $1/demo.folded"
"$1/bin/offcputime" -p "$pid" -f 2 >"$1/demo.folded"
echo
cat "$1/demo.folded"
echo
echo "Each line is a stack, from the thread's root into the kernel, and the microseconds spent there."
"$1/bin/flamegraph" --off-cpu --title "Where the demo waits" -o "$1/demo.svg" "$1/demo.folded"
echo "The same as a flame graph: $1/demo.svg"

rm -f "$1/demo.tiers"
"$1/workloads/tiers" demo >"$1/demo.tiers" &
tiers=$!
trap 'kill $pid $tiers' EXIT
until [ -s "$1/demo.tiers" ]; do kill -0 $tiers; sleep 0.1; done
read -r port store <"$1/demo.tiers"

echo
echo "A web tier on port $port asks a store in another process. Now and then it is slow. Why?"
echo "\$ $1/bin/whyslow --port $port --slower 50 -p $tiers,$store 3"
"$1/bin/whyslow" --port "$port" --slower 50 -p "$tiers,$store" 3
