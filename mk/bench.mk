# make bench [T='servers traced'] [REPEATS=7]. docs/performance.md explains the rows.
BENCH := env PYTHONPATH=tests PYTHONDONTWRITEBYTECODE=1 /usr/bin/python3 -m bench

$(BUILD)/bench/empty_program: tests/bench/empty_program.c
	$(call say,CC)
	$(Q)$(CC) $(OWN_CFLAGS) $(CFLAGS) $< -lbpf -o $@

.PHONY: bench bench-guest
bench: all static workloads $(BUILD)/bench/empty_program
	@mk/setup.sh bench
	@$(BENCH) $(T)

bench-guest: all workloads $(BUILD)/bench/empty_program
	@mk/setup.sh bench
	@tests/vm/vmrun -t 1200 6.1 -- env REPEATS=$(or $(REPEATS),3) $(BENCH) traced
