# `make lint`. Each check leaves a stamp, so a second run looks only at what changed.
LINT := $(BUILD)/lint
sources = $(sort $(shell find $(wildcard bpf libtrace mk tests tools viewer vmlinux) $1))

FORMATTED := $(call sources,-name '*.[ch]' -o -name '*.cc')
HOST_C := $(filter-out %.bpf.c,$(filter %.c,$(FORMATTED)))
SHELL_SCRIPTS := $(call sources,-name '*.sh') tests/vm/vmrun tests/vm/foreign-root \
	tests/vm/kernel-without-btf .ci/run
PYTHON := $(call sources,-name '*.py') tests/run
JAVASCRIPT := $(wildcard viewer/*.js)

# Debian's Node.js modules are not on the search path of a Node.js from elsewhere.
NODE_ENV := NODE_PATH=/usr/share/nodejs:/usr/lib/nodejs
TIDY := clang-tidy --quiet --extra-arg=-fno-caret-diagnostics

.PHONY: lint format
lint: $(addprefix $(LINT)/,format layers shell python $(if $(JAVASCRIPT),eslint tsc)) \
	$(patsubst %,$(LINT)/%.ok,$(HOST_C) $(BPF_SOURCES))

format:
	clang-format -i $(FORMATTED)

$(LINT)/format: $(FORMATTED) .clang-format
	$(call say,LINT)
	$(Q)clang-format --dry-run -Werror $(if $(filter .clang-format,$?),$(FORMATTED),$?)
	@touch $@

$(LINT)/layers: mk/check-layers.sh $(filter libtrace/%,$(FORMATTED))
	$(call say,LINT)
	$(Q)$< && touch $@

$(LINT)/shell: $(SHELL_SCRIPTS)
	$(call say,LINT)
	$(Q)shellcheck -x $? && touch $@

$(LINT)/python: $(PYTHON) .flake8
	$(call say,LINT)
	$(Q)/usr/bin/python3 -m flake8 $(PYTHON) && touch $@

$(LINT)/eslint: $(JAVASCRIPT) .eslintrc.json
	$(call say,LINT)
	$(Q)$(NODE_ENV) eslint $(JAVASCRIPT) && touch $@

$(LINT)/tsc: $(JAVASCRIPT)
	$(call say,LINT)
	$(Q)$(NODE_ENV) tsc --allowJs --checkJs --noEmit --strict --skipLibCheck --target es2020 \
		--typeRoots viewer --lib es2020,dom,dom.iterable $^ && touch $@

$(LINT)/%.bpf.c.ok: %.bpf.c $(BUILD)/obj/%.bpf.o .clang-tidy
	$(call say,LINT)
	$(Q)$(TIDY) $< -- $(BPF_CFLAGS) && touch $@

# Some of gcc's warnings come from its optimizer, so it really compiles. clang-tidy gives clang's.
LINT_FLAGS = $(OWN_CPPFLAGS) $(TEST_CPPFLAGS) $(OWN_CFLAGS)
$(LINT)/%.c.ok: %.c .clang-tidy | $(SKELETONS)
	$(call say,LINT)
	$(Q)$(CC) $(LINT_FLAGS) -Werror \
		$(if $(filter tests/%,$<),-fsyntax-only,$(HARDENING_CFLAGS) -O2 -S -o /dev/null) \
		-MD -MP -MT $@ -MF $(@:.ok=.d) $<
	$(Q)$(TIDY) $< -- $(LINT_FLAGS) && touch $@

-include $(wildcard $(HOST_C:%=$(LINT)/%.d))
