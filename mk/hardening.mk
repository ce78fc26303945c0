# What Debian's `hardening=+all` gives. It comes before CFLAGS and LDFLAGS, which can undo it.
# _FORTIFY_SOURCE needs the optimizer, and some compilers define it themselves.
FORTIFY := $(if $(filter-out -O0,$(lastword $(filter -O%,$(CFLAGS)))),$(if \
	$(findstring _FORTIFY_SOURCE,$(CPPFLAGS) $(CFLAGS)),,-U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2))
HARDENING_CFLAGS := -fPIE -fstack-protector-strong -Wformat -Werror=format-security $(FORTIFY) \
	$(if $(filter x86,$(BPF_ARCH)),-fstack-clash-protection -fcf-protection, \
	-mbranch-protection=standard)
HARDENING_LDFLAGS := -Wl,-z,relro,-z,now,-z,noexecstack
