# Programs with known behaviour, built as stock software is: optimized, without frame pointers.
# In a source file, a line "// flags: ..." adds compiler flags and "// cc: ..." names the compiler.
# lib*.c becomes a shared library.
RUSTC ?= $(or $(wildcard /usr/bin/rustc),rustc)
GO ?= go
JAVAC ?= javac
WORKLOAD_LANGUAGES ?= c cc rs go java

directive = $(shell sed -n 's|^// $1: ||p' $<)
WORKLOAD_FLAGS := -O2 -g -fomit-frame-pointer -pthread $(WARNINGS) -iquote . -D_GNU_SOURCE
WORKLOAD_HEADERS := $(wildcard tests/workloads/*.h)
WORKLOAD_SOURCES := $(filter-out $(WORKLOADS_LEFT_OUT), \
	$(wildcard $(WORKLOAD_LANGUAGES:%=tests/workloads/*.%)))
WORKLOADS := $(addprefix $(BUILD)/workloads/, \
	$(patsubst lib%,lib%.so,$(basename $(notdir $(WORKLOAD_SOURCES)))))

.PHONY: workloads
workloads: $(WORKLOADS)

$(BUILD)/workloads/lib%.so: tests/workloads/lib%.c $(WORKLOAD_HEADERS)
	$(call say,CC)
	$(Q)$(CC) -std=gnu17 $(WORKLOAD_FLAGS) -shared -fPIC $< $(call directive,flags) -o $@

$(BUILD)/workloads/%: tests/workloads/%.c $(WORKLOAD_HEADERS)
	$(call say,CC)
	$(Q)$(or $(call directive,cc),$(CC)) -std=gnu17 $(WORKLOAD_FLAGS) $< \
		$(call directive,flags) -o $@

$(BUILD)/workloads/%: tests/workloads/%.cc $(WORKLOAD_HEADERS)
	$(call say,CXX)
	$(Q)$(CXX) -std=gnu++17 $(WORKLOAD_FLAGS) $< $(call directive,flags) -o $@

# MAKEFLAGS would point rustc at a job server that it cannot reach.
$(BUILD)/workloads/%: tests/workloads/%.rs
	$(call say,RUSTC)
	$(Q)MAKEFLAGS= $(RUSTC) --edition 2021 -C opt-level=2 -C force-frame-pointers=no \
		$(call directive,flags) $< -o $@

$(BUILD)/workloads/%: tests/workloads/%.go
	$(call say,GO)
	$(Q)GOCACHE=$(abspath $(BUILD))/go-cache $(GO) build $(call directive,flags) -o $@ $<

# A folder of classes. A line "// release: 8" makes them for an older Java.
$(BUILD)/workloads/%: tests/workloads/%.java
	$(call say,JAVAC)
	$(Q)$(JAVAC) --release $(or $(call directive,release),17) -Xlint:-options -d $@ $< && touch $@
