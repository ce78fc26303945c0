#!/bin/sh
# Each folder of libtrace/ uses only those before it. Fails on an include that points the other way.
set -eu

# "libbpf" stands for <bpf/...> and skeletons, which the folders before it do without.
LAYERS='base cli sys guard io profile libbpf kern target session hist events elf unwind sym runtime
	stacks sched block net probe path leak tasks use'
PROBE_LAYERS='code kernel values points plan attach follow'

status=0
permitted=''
for layer in $LAYERS; do
	permitted=${permitted:+$permitted|}$layer
	[ -d "libtrace/$layer" ] || continue
	if grep -rnE '^#include ("libtrace/|<bpf/|.*\.skel\.h)' "libtrace/$layer" |
		sed -E 's,(<bpf/|\.skel\.h).*,\1 (libbpf),' |
		grep -vE "#include \"libtrace/($permitted)/|\(($permitted)\)$" >&2; then
		echo "libtrace/$layer may include only: $permitted" >&2
		status=1
	fi
done
for path in libtrace/*/; do
	if ! basename "$path" | grep -qxE "$permitted"; then
		echo "$path has no place in $0" >&2
		status=1
	fi
done

# The same holds among the folders of probe/. The files beside them may use them all.
permitted=''
for layer in $PROBE_LAYERS; do
	permitted=${permitted:+$permitted|}$layer
	if grep -rn '^#include "libtrace/probe/' "libtrace/probe/$layer" |
		grep -vE "\"libtrace/probe/($permitted)/" >&2; then
		echo "libtrace/probe/$layer may include, of probe/, only: $permitted" >&2
		status=1
	fi
done
for path in libtrace/probe/*/; do
	if ! basename "$path" | grep -qxE "$permitted"; then
		echo "$path has no place in $0" >&2
		status=1
	fi
done
exit $status
