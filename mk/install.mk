# `make install`, `make uninstall`, `make man` and `make deb`.
PREFIX ?= /usr/local
BIN_DIR = $(DESTDIR)$(PREFIX)/bin
MAN_DIR = $(DESTDIR)$(PREFIX)/share/man/man8
BASH_DIR = $(DESTDIR)$(PREFIX)/share/bash-completion/completions
ZSH_DIR ?= $(DESTDIR)$(PREFIX)/share/zsh/site-functions
DOC_DIR = $(DESTDIR)$(PREFIX)/share/doc/tracewell
# The folder to install from, and a program that can run here to print the help and completions.
PROGRAMS := $(BUILD)/bin
NATIVE_PROGRAM := $(BUILD)/bin/tracewell

MAN_PAGES := $(patsubst docs/%,$(BUILD)/%,$(wildcard $(COMMANDS:%=docs/man/%.8)))
BASH_COMPLETIONS := $(COMMANDS:%=$(BUILD)/completions/bash/%)
ZSH_COMPLETIONS := $(COMMANDS:%=$(BUILD)/completions/zsh/_%)
RUN_COMMAND = $(NATIVE_PROGRAM) $(filter-out tracewell,$*)

$(BUILD)/man/%.8: mk/man.awk docs/man/options.roff docs/man/%.8 $(NATIVE_PROGRAM)
	$(call say,GEN)
	$(Q)$(RUN_COMMAND) --help | awk -f $< - docs/man/options.roff docs/man/$*.8 >$@

$(BUILD)/completions/bash/%: $(NATIVE_PROGRAM)
	$(call say,GEN)
	$(Q)$(RUN_COMMAND) --emit-completion bash >$@

$(BUILD)/completions/zsh/_%: $(NATIVE_PROGRAM)
	$(call say,GEN)
	$(Q)$(RUN_COMMAND) --emit-completion zsh >$@

.PHONY: man completions install uninstall deb
man: $(MAN_PAGES)
completions: $(BASH_COMPLETIONS) $(ZSH_COMPLETIONS)

install: $(COMMANDS:%=$(PROGRAMS)/%) man completions
	umask 022 && mkdir -p '$(BIN_DIR)'
	cp --preserve=links --remove-destination $(COMMANDS:%=$(PROGRAMS)/%) '$(BIN_DIR)'
	cd '$(BIN_DIR)' && chmod 755 $(COMMANDS)
	install -D -m644 -t '$(MAN_DIR)' $(MAN_PAGES)
	install -D -m644 -t '$(BASH_DIR)' $(BASH_COMPLETIONS)
	install -D -m644 -t '$(ZSH_DIR)' $(ZSH_COMPLETIONS)
	install -D -m644 -t '$(DOC_DIR)' docs/tracewell-profile.service

uninstall:
	$(Q)rm -fv '$(DOC_DIR)'/tracewell-profile.service
	$(Q)for name in $(COMMANDS); do \
		rm -fv '$(BIN_DIR)'/$$name '$(MAN_DIR)'/$$name.8 '$(BASH_DIR)'/$$name \
			'$(ZSH_DIR)'/_$$name || exit; \
	done

DEB_TREE := $(BUILD)/deb/debian/tracewell
deb: $(COMMANDS:%=$(PROGRAMS)/%) man completions
	$(Q)rm -rf $(BUILD)/deb
	$(Q)$(MAKE) -s install DESTDIR=$(DEB_TREE) PREFIX=/usr \
		ZSH_DIR=$(DEB_TREE)/usr/share/zsh/vendor-completions
	$(Q)mk/deb.sh $(BUILD) $(VERSION)
