# shellcheck shell=bash disable=SC2154
# Sourced by record.sh. The releases that Debian lacks are those of `make test-runtimes`.
jdks=${TRACEWELL_RUNTIMES:-$build/runtimes}/openjdk

for release in 8 11; do
	java=("$jdks-$release/bin/java" -Xbatch -cp "$build/workloads/JavaTour" JavaTour wait)
	record "hotspot-$release-compiled" JavaTour.parkCompiled "${java[@]}"
	record "hotspot-$release-nested" JavaTour.initialize "${java[@]}"
done

java=(-Xbatch -Ddepth=2 -cp "$build/workloads/VirtualTour" VirtualTour pin)
record hotspot-21-virtual VirtualTour.serve "$jdks-21/bin/java" -Xint "${java[@]}"
record hotspot-25-virtual VirtualTour.serve "$jdks-25/bin/java" "${java[@]}"
