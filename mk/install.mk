# `make install`, `make uninstall` and `make deb`.
PREFIX ?= /usr/local
BIN_DIR = $(DESTDIR)$(PREFIX)/bin
MAN_DIR = $(DESTDIR)$(PREFIX)/share/man/man8
BASH_DIR = $(DESTDIR)$(PREFIX)/share/bash-completion/completions
ZSH_DIR ?= $(DESTDIR)$(PREFIX)/share/zsh/site-functions

MAN_PAGES := $(wildcard $(TOOLS:%=docs/man/%.8))
BASH_COMPLETIONS := $(TOOLS:%=$(BUILD)/completions/bash/%)
ZSH_COMPLETIONS := $(TOOLS:%=$(BUILD)/completions/zsh/_%)

$(BUILD)/completions/bash/%: $(BUILD)/bin/%
	$(call say,GEN)
	$(Q)$< --emit-completion bash >$@

$(BUILD)/completions/zsh/_%: $(BUILD)/bin/%
	$(call say,GEN)
	$(Q)$< --emit-completion zsh >$@

.PHONY: completions install uninstall deb
completions: $(BASH_COMPLETIONS) $(ZSH_COMPLETIONS)

install: all completions
	install -D -m755 -t '$(BIN_DIR)' $(TOOLS:%=$(BUILD)/bin/%)
	install -D -m644 -t '$(MAN_DIR)' $(MAN_PAGES)
	install -D -m644 -t '$(BASH_DIR)' $(BASH_COMPLETIONS)
	install -D -m644 -t '$(ZSH_DIR)' $(ZSH_COMPLETIONS)

uninstall:
	$(Q)for tool in $(TOOLS); do \
		rm -fv '$(BIN_DIR)'/$$tool '$(MAN_DIR)'/$$tool.8 '$(BASH_DIR)'/$$tool \
			'$(ZSH_DIR)'/_$$tool || exit; \
	done

DEB_TREE := $(BUILD)/deb/debian/tracewell
deb: all completions
	$(Q)rm -rf $(BUILD)/deb
	$(Q)$(MAKE) -s install DESTDIR=$(DEB_TREE) PREFIX=/usr \
		ZSH_DIR=$(DEB_TREE)/usr/share/zsh/vendor-completions
	$(Q)mk/deb.sh $(BUILD) $(VERSION)
