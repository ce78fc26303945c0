# `make demo`: the main job, on a workload of our own.
.PHONY: demo
demo: all $(BUILD)/workloads/demo
	@mk/demo.sh $(BUILD)
