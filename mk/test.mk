# The test programs and the commands that run them. docs/testing.md is the guide.
UNIT_TESTS := $(patsubst tests/%.c,$(BUILD)/%,$(wildcard tests/unit/test_*.c))
FUZZERS := $(patsubst tests/%.c,$(BUILD)/%,$(wildcard tests/fuzz/fuzz_*.c))
TEST_SUPPORT := $(filter-out tests/unit/test_% tests/fuzz/fuzz_%, \
	$(wildcard tests/unit/*.c tests/fuzz/*.c))

# One instrumented library serves both the unit tests and the fuzzers.
SANITIZED_LIB := $(BUILD)/sanitized/libtrace.a
SANITIZE := -O1 -g -fno-omit-frame-pointer -fsanitize=address,undefined -fno-sanitize-recover=all
# -no-pie: before clang 18, ASan crashes at random where vm.mmap_rnd_bits is 32.
SANITIZED_LINK = $(CLANG) $(SANITIZE) -no-pie -pthread $^ $(LIBS) -lcmocka -o $@
TEST_CPPFLAGS := -DBUILD_DIR='"$(BUILD)"'

$(BUILD)/sanitized/%.o: %.c | $(BUILD)/deps.ok
	$(call say,ASAN)
	$(Q)$(CLANG) $(OWN_CPPFLAGS) $(TEST_CPPFLAGS) $(OWN_CFLAGS) $(SANITIZE) \
		$(if $(filter tests/unit/test_%,$<),,-fsanitize=fuzzer-no-link) -MD -MP -c $< -o $@

$(SANITIZED_LIB): $(patsubst %.c,$(BUILD)/sanitized/%.o,$(LIB_SOURCES) $(TEST_SUPPORT))
	$(call say,AR)
	$(Q)rm -f $@ && $(AR) qcs $@ $^

$(BUILD)/unit/%: $(BUILD)/sanitized/tests/unit/%.o $(SANITIZED_LIB)
	$(call say,LINK)
	$(Q)$(SANITIZED_LINK)

$(BUILD)/fuzz/%: $(BUILD)/sanitized/tests/fuzz/%.o $(SANITIZED_LIB)
	$(call say,LINK)
	$(Q)$(SANITIZED_LINK) -fsanitize=fuzzer

-include $(wildcard $(BUILD)/sanitized/*/*/*.d $(BUILD)/sanitized/*/*/*/*.d)

export TRACEWELL_BUILD := $(BUILD)
# Tests that run make themselves must not inherit this one's job server.
RUN_TESTS := env -u MAKEFLAGS -u MAKELEVEL tests/run
chosen = $(if $(T),$(addprefix $(BUILD)/$1,$(subst :,,$(T))),$2)

.PHONY: test test-long test-kernels test-without-btf unit fuzz pytest
test: all static workloads $(UNIT_TESTS) $(FUZZERS)
	@$(RUN_TESTS) all

test-long: all static workloads
	@$(RUN_TESTS) long

# make test-kernels [T='tests/live/test_stacks.py -k depth'] [GUESTS='5.10 6.12-arm64']
test-kernels: static workloads
	@$(RUN_TESTS) kernels $(if $(GUESTS),--guests '$(GUESTS)') $(T)

test-without-btf: static workloads
	@folder=$$(tests/vm/kernel-without-btf) && VMRUN_CACHE=$$folder \
		TRACEWELL_BTF=$$folder/vmlinux.btf $(RUN_TESTS) pytest --guest 6.1 tests/live/test_btf_file.py

# make unit [T='table cli']
unit: $(call chosen,unit/test_,$(UNIT_TESTS)) | workloads
	@$(RUN_TESTS) unit $^

# make fuzz [T=cfi] [SECONDS=60]
fuzz: $(call chosen,fuzz/fuzz_,$(FUZZERS)) | workloads
	@$(RUN_TESTS) fuzz $(if $(SECONDS),--seconds $(SECONDS)) $^

# make pytest T='tests/live/test_profile.py -k redis' [GUEST=6.1]
pytest: $(if $(filter %-arm64,$(GUEST)),arm64-tests,all workloads static)
	@$(RUN_TESTS) pytest $(if $(GUEST),--guest $(GUEST)) $(T)
