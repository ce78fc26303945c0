# `make static`: the same objects, linked into one file that needs no library on the target host.
STATIC_TOOLS := $(TOOLS:%=$(BUILD)/static/%)
# A static tool never calls dlopen(). Leaving it out spares a warning at every link.
STATIC_LDFLAGS := -static-pie -Wl,--wrap=dlopen,--defsym=__wrap_dlopen=abort

.PHONY: static
static: $(STATIC_TOOLS)

# Hard links: rsync or tar would copy only the name of a symbolic one, and setcap refuses it.
$(STATIC_TOOLS): $(BUILD)/static/tracewell
	$(Q)ln -f $< $@

$(BUILD)/static/tracewell: $(PROGRAM_PARTS) $(BUILD)/obj/mk/elfutils_192.o
	$(call say,STATIC)
	$(Q)$(CC) $(CFLAGS) $(OWN_LDFLAGS) $(HARDENING_LDFLAGS) $(LDFLAGS) $(STATIC_LDFLAGS) \
		$^ $(LIBS) -lzstd -lbz2 -o $@
