"""What memleak costs within its budget, and what is left of that past it."""
from harness import parse_folded, sh, start, weight
from harness.stacks import ready

from .measure import REPEATS, in_turn, process_cpu_ns, row
from .redis import serve

PACED_S = 1


def leaks():
    pid, load = serve()

    def rate(requests):
        return float(sh(*load, "-n", requests).stdout.splitlines()[1].split(",")[1].strip('"'))

    def lost_percent():
        """Over some seconds, the first of which has the probes in."""
        before = rate(40000)
        tracer = start("memleak", "-f", "-p", pid)
        during = rate(int(3 * before))
        assert "the probes are out" in tracer.stop().stderr
        return 100 * (1 - 2 * during / (before + rate(40000)))

    def cpu_percent():
        target = ready("leaky")

        def pace(*pids):
            before_ns = sum(map(process_cpu_ns, pids))
            target.send(f"pace {PACED_S * 1000} 15000")
            return int(target.readline()), sum(map(process_cpu_ns, pids)) - before_ns

        untraced_ns = pace(target.pid)[1]
        tracer = start("memleak", "-f", "-p", target.pid)
        # The first walks build unwind rules.
        leaked = pace()[0]
        more, traced_ns = pace(target.pid, tracer.pid)
        assert weight(parse_folded(tracer.stop().stdout)) == leaked + more
        return (traced_ns - untraced_ns) / PACED_S / 1e7

    got = in_turn({"redis": lost_percent, "paced": cpu_percent}, min(REPEATS, 3))
    row("`memleak -p`, Redis requests per second lost", got["redis"], "%", limit=10)
    row("`memleak -p`, share of a CPU at 15,000 calls a second", got["paced"], "%", limit=10)
