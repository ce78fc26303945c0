# A missing dependency is named before any compiler trips over it.
$(BUILD)/deps.ok: mk/check-deps.sh
	@CC='$(CC)' CPPFLAGS='$(CPPFLAGS)' CLANG='$(CLANG)' BPFTOOL='$(BPFTOOL)' $<
	@mkdir -p $(@D) && touch $@

$(patsubst %.c,$(BUILD)/obj/%.o,$(LIB_SOURCES) $(BPF_SOURCES) $(TOOL_SOURCES) $(wildcard mk/*.c)): \
	| $(BUILD)/deps.ok
