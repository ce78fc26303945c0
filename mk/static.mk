# `make static`: the same objects, linked so that they need no library on the target host.
STATIC_TOOLS := $(TOOLS:%=$(BUILD)/static/%)

.PHONY: static
static: $(STATIC_TOOLS)

$(BUILD)/static/%: $(BUILD)/obj/tools/%.o $(LIB)
	$(call say,STATIC)
	$(Q)$(CC) $(CFLAGS) $(OWN_LDFLAGS) $(LDFLAGS) -static $^ $(LIBS) -lzstd -lbz2 -o $@
