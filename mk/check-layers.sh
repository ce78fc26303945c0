#!/bin/sh
# The folders of libtrace/ are one-way layers. Fails on an include that points the wrong way.
set -eu

# What a folder may include besides itself, base and bpf/abi. "libbpf" stands for <bpf/...>.
allowed() {
	case $1 in
	base) ;;
	model | cli | sys) ;;
	elf) echo model sys ;;
	unwind) echo model sys elf ;;
	sym) echo model cli sys elf unwind ;;
	runtime) echo model cli sys elf unwind sym ;;
	fmt) echo model ;;
	picture | input) echo model fmt ;;
	kern) echo model cli sys libbpf ;;
	stacks) echo "$(allowed runtime) runtime kern libbpf" ;;
	report) echo "$(allowed stacks) stacks fmt picture input" ;;
	probe | states | tcp) echo "$(allowed report) report" ;;
	use) echo "$(allowed tcp) tcp" ;;
	*)
		echo "libtrace/$1 has no place in $0" >&2
		return 1
		;;
	esac
}

status=0
for path in libtrace/*/; do
	folder=$(basename "$path")
	others=$(allowed "$folder")
	permitted=$(echo "$folder base $others" | sed 's/ *$//; s/ /|/g')
	if grep -rnE '^#include ("libtrace/|<bpf/|.*\.skel\.h)' "libtrace/$folder" |
		sed 's|<bpf/.*|& (libbpf)|' |
		grep -vE "#include \"libtrace/($permitted)/|\(($permitted)\)$" >&2; then
		echo "libtrace/$folder may include only: $permitted" >&2
		status=1
	fi
done
exit $status
