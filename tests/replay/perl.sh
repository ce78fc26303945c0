# shellcheck shell=bash
# Sourced by record.sh. Other releases are recorded if `make test-runtimes` has fetched them.
# perl-unthreaded is any build made with `./Configure -des`, put in the same folder.
perl_tour=(tests/workloads/perl_tour.pl block tie)

record perl FETCH /usr/bin/perl "${perl_tour[@]}"
for perl in "${RUNTIMES_DIR:-${build:?}/runtimes}"/perl-*; do
	[ ! -d "$perl" ] || record "${perl##*/}" FETCH "$perl/bin/perl" "${perl_tour[@]}"
done
