# `make demo`: the main jobs, on workloads of our own.
.PHONY: demo
demo: all $(BUILD)/workloads/demo $(BUILD)/workloads/tiers
	@mk/demo.sh $(BUILD)
