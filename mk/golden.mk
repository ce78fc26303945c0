# `make golden` rewrites tests/golden from what the tools print now. It needs root.
# The shapes of wakeuptime and offwaketime are checked in a guest, and are edited by hand.
.PHONY: golden
golden: all
	@TRACEWELL_WRITE_GOLDEN=1 $(RUN_TESTS) pytest tests/cli/test_golden.py \
		tests/live/test_golden_shapes.py
