#!/bin/sh
# Usage: optional-maps.sh NAME SKELETON
# C cannot ask whether a struct has a member. So for each map that only some objects have, the
# skeleton gains NAME__with_MAP(code), which stands for the code or for nothing. See SESSION_OPEN.
set -eu

for map in filter_ids thread_hash; do
	code=''
	if grep -q "struct bpf_map \*$map;" "$2"; then
		code=' __VA_ARGS__'
	fi
	echo "#define $1__with_$map(...)$code" >>"$2"
done
