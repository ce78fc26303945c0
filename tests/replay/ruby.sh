# shellcheck shell=bash
# Sourced by record.sh. Other releases are recorded if `make test-runtimes` has fetched them.
ruby_tour=(--disable-gems tests/workloads/ruby_tour.rb block)
yjit=(--yjit --yjit-call-threshold=1)

record ruby compare /usr/bin/ruby "${ruby_tour[@]}"
record ruby-yjit compare /usr/bin/ruby "${yjit[@]}" "${ruby_tour[@]}"
for ruby in "${RUNTIMES_DIR:-${build:?}/runtimes}"/ruby-*; do
	[ ! -d "$ruby" ] || record "${ruby##*/}" compare "$ruby/bin/ruby" "${yjit[@]}" "${ruby_tour[@]}"
done
