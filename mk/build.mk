# The library, the BPF objects and the tools.
CLANG ?= clang
# Ubuntu's bpftool on the PATH is a wrapper, which works only with the running kernel's package.
BPFTOOL ?= $(or $(lastword $(wildcard /usr/lib/linux-tools/*/bpftool)), \
	$(shell PATH="$$PATH:/usr/sbin:/sbin" command -v bpftool),bpftool)
ARCH ?= $(shell uname -m)
CFLAGS ?= -O2 -g

Q := $(if $(V),,@)
say = @printf '  %-6s %s\n' '$1' '$@'; mkdir -p $(@D)

WARNINGS := -Wall -Wextra -Wno-unused-parameter $(if $(WERROR),-Werror)
# -iquote, because bpf/ shares its name with libbpf's <bpf/...>.
OWN_CPPFLAGS := -iquote . -isystem $(BUILD)/gen -D_GNU_SOURCE -DTRACEWELL_VERSION='"$(VERSION)"'
OWN_CFLAGS := -std=gnu17 $(WARNINGS) -pthread -ffunction-sections -fdata-sections
OWN_LDFLAGS := -pthread -Wl,--gc-sections -Wl,--as-needed
# From its archive where there is one; mk/unused_decoders.c says why.
CAPSTONE = $(or $(filter /%,$(shell $(CC) -print-file-name=libcapstone.a)),-lcapstone)
LIBS = -lbpf $(CAPSTONE) -ldw -lelf -liberty -llzma -ljansson -lz -lm

BPF_ARCH := $(if $(filter aarch64 arm64,$(ARCH)),arm64,x86)
BPF_CFLAGS := -target bpf -mcpu=v3 -std=gnu17 -O2 -g $(WARNINGS) -iquote . \
	-D__TARGET_ARCH_$(BPF_ARCH)

TOOL_SOURCES := $(sort $(wildcard tools/*.c))
TOOLS := $(filter-out tracewell,$(TOOL_SOURCES:tools/%.c=%))
COMMANDS := tracewell $(TOOLS)
LIB_SOURCES := $(sort $(wildcard libtrace/*/*.c libtrace/*/*/*.c))
BPF_SOURCES := $(sort $(wildcard bpf/*.bpf.c))
SKELETONS := $(BPF_SOURCES:bpf/%.bpf.c=$(BUILD)/gen/%.skel.h)
LIB := $(BUILD)/libtrace.a
SHARED_PARTS := $(BUILD)/obj/mk/unused_decoders.o $(LIB)
PROGRAM_PARTS := $(TOOL_SOURCES:%.c=$(BUILD)/obj/%.o) $(SHARED_PARTS)
COMPILE = $(CC) $(OWN_CPPFLAGS) $(CPPFLAGS) $(OWN_CFLAGS) $(HARDENING_CFLAGS) $(CFLAGS)

.PHONY: all clean
all: $(COMMANDS:%=$(BUILD)/bin/%)

clean:
	rm -rf $(BUILD)

$(BUILD)/obj/bpf/%.bpf.o: bpf/%.bpf.c
	$(call say,BPF)
	$(Q)$(CLANG) $(BPF_CFLAGS) -MD -MP -MT $@ -MF $(@:.o=.d) -c $< -o $@.full
	$(Q)$(BPFTOOL) gen object $@ $@.full

$(BUILD)/gen/%.skel.h: $(BUILD)/obj/bpf/%.bpf.o mk/optional-maps.sh
	$(call say,SKEL)
	$(Q)$(BPFTOOL) gen skeleton $< name $*_bpf >$@
	$(Q)sh mk/optional-maps.sh $*_bpf $@

# A tool waits for the skeletons that it includes.
$(foreach tool,$(TOOLS),$(eval $(BUILD)/obj/tools/$(tool).o: \
	$(addprefix $(BUILD)/gen/,$(shell grep -o '[a-z_]*\.skel\.h' tools/$(tool).c))))

# The library has two objects of its own.
$(addsuffix /libtrace/target/cgroup_watch.o,$(BUILD)/obj $(BUILD)/sanitized): \
	$(BUILD)/gen/cgroup_watch.skel.h
$(addsuffix /libtrace/kern/symbol_query.o,$(BUILD)/obj $(BUILD)/sanitized): \
	$(BUILD)/gen/symbol_query.skel.h

# `tracewell` lists these in this order, and then the rest.
TOOL_ORDER := reqlat whyslow usecheck tstates profile runqlat runqslower offcputime taskwait \
	wakeuptime offwaketime memleak biolatency biosnoop tcplife tcpretrans execsnoop exitsnoop \
	opensnoop syscount funccount stackcount funclatency probesnoop flamegraph heatmap \
	histmerge lookback

$(BUILD)/gen/each_tool.h: mk/build.mk tools | $(BUILD)/deps.ok
	$(call say,GEN)
	$(Q)printf 'TOOL(%s)\n' $(TOOL_ORDER) $(filter-out $(TOOL_ORDER),$(TOOLS)) >$@

$(BUILD)/lint/mk/one_tool.c.ok: private OWN_CPPFLAGS += -DTOOL_NAME='"a"' -DTOOL_CLI=a_tool
$(BUILD)/obj/tools/tracewell.o $(BUILD)/lint/tools/tracewell.c.ok: $(BUILD)/gen/each_tool.h

$(BUILD)/obj/%.o: %.c mk/hardening.mk
	$(call say,CC)
	$(Q)$(COMPILE) -MD -MP -c $< -o $@

$(LIB): $(LIB_SOURCES:%.c=$(BUILD)/obj/%.o)
	$(call say,AR)
	$(Q)rm -f $@ && $(AR) qcs $@ $^

$(BUILD)/obj/main/%.o: mk/one_tool.c libtrace/cli/cli.h mk/hardening.mk | $(BUILD)/deps.ok
	@mkdir -p $(@D)
	$(Q)$(COMPILE) -DTOOL_NAME='"$*"' -DTOOL_CLI=$*_tool -c $< -o $@

# A tool is linked with any other whose header it includes.
$(foreach tool,$(TOOLS),$(eval $(BUILD)/bin/$(tool): $(patsubst %.h,$(BUILD)/obj/%.o, \
	$(shell grep -o 'tools/[a-z_]*\.h' tools/$(tool).c))))
$(TOOLS:%=$(BUILD)/bin/%): $(BUILD)/bin/%: $(BUILD)/obj/main/%.o $(BUILD)/obj/tools/%.o $(SHARED_PARTS)
$(BUILD)/bin/tracewell: $(PROGRAM_PARTS)
$(COMMANDS:%=$(BUILD)/bin/%):
	$(call say,LINK)
	$(Q)$(CC) $(CFLAGS) $(OWN_LDFLAGS) -pie $(HARDENING_LDFLAGS) $(LDFLAGS) $^ $(LIBS) -o $@

-include $(wildcard $(BUILD)/obj/*/*.d $(BUILD)/obj/*/*/*.d $(BUILD)/obj/*/*/*/*.d)
