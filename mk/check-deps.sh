#!/bin/sh
# usage: CC=... CLANG=... BPFTOOL=... mk/check-deps.sh
# Names, in one line, the Debian packages that the build needs and cannot find.
set -u
missing=

need_program() { # COMMAND PACKAGE
	command -v "${1%% *}" >/dev/null || missing="$missing $2"
}

need_header() { # HEADER PACKAGE
	# shellcheck disable=SC2086 # lists of words
	echo "#include <$1>" | $CC ${CPPFLAGS:-} -E - >/dev/null 2>&1 || missing="$missing $2"
}

need_program "$CLANG" clang
need_program "$BPFTOOL" bpftool
if command -v "${CC%% *}" >/dev/null; then
	need_header bpf/libbpf.h libbpf-dev
	need_header capstone/capstone.h libcapstone-dev
	need_header gelf.h libelf-dev
	need_header elfutils/libdw.h libdw-dev
	need_header libiberty/demangle.h libiberty-dev
	need_header jansson.h libjansson-dev
	need_header lzma.h liblzma-dev
	need_header zlib.h zlib1g-dev
else
	missing="$missing gcc"
fi

if [ -n "$missing" ]; then
	echo "make: missing$missing; run 'sudo make setup all'" >&2
	exit 1
fi
