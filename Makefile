# `make` builds the tools into build/bin. Each other job has a file of its own under mk/.
VERSION := 0.1.0
BUILD ?= build

MAKEFLAGS += --no-builtin-rules --no-print-directory
ifeq ($(MAKELEVEL)$(filter -j%,$(MAKEFLAGS)),0)
MAKEFLAGS += -j$(shell nproc)
endif

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SECONDARY:

# The other makefiles look at what is installed, so they are read only after setup has finished.
ifneq ($(filter setup,$(MAKECMDGOALS)),)
include mk/setup.mk
else
include mk/build.mk
include $(filter-out mk/build.mk mk/setup.mk,$(sort $(wildcard mk/*.mk)))
endif
