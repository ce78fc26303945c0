"""Prints the benchmark as a Markdown table. `make bench [T='traced disk']` is the way in."""
import sys

from harness import cleanup

from . import (browser, devices, leaks, long_run, measure, memory, paths, probes, redis, requests,
               runtime_loading, runtimes, scale, servers, snoops, switches, tasks)

PARTS = [switches.traced, switches.filtered, devices.disk, servers.servers, redis.profiling,
         devices.network, memory.footprint, scale.growth, runtimes.runtimes, probes.probes,
         long_run.long_run, long_run.long_run_in_cgroup, switches.blame, requests.requests,
         runtime_loading.runtime_loading, paths.whyslow, leaks.leaks, snoops.snoops,
         snoops.snoops_in_guest, tasks.tasks, memory.formats, memory.cpus,
         browser.browser, browser.large_program]

parts = {part.__name__: part for part in PARTS}
if set(sys.argv[1:]) - set(parts):
    sys.exit(f"the parts are: {' '.join(parts)}")
measure.print_heading()
for name in sys.argv[1:] or parts:
    with cleanup.scope():
        parts[name]()
