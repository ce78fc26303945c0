# `make arm64`: static arm64 tools in build/arm64/static, built by clang against Debian's packages.
ARM64_FLAGS = --target=aarch64-linux-gnu --sysroot=$$root -fuse-ld=lld \
	-Wno-unused-command-line-argument
ARM64_SETTINGS = BUILD=$(BUILD)/arm64 ARCH=aarch64 CC="$(CLANG) $(ARM64_FLAGS)" \
	CXX="$(CLANG) --driver-mode=g++ $(ARM64_FLAGS)" AR=llvm-ar

.PHONY: arm64 arm64-tests
arm64:
	@root=$$(tests/vm/foreign-root arm64) && $(MAKE) $(ARM64_SETTINGS) static

# A workload that names its own compiler is left out, and its tests are skipped.
arm64-tests:
	@root=$$(tests/vm/foreign-root arm64) && $(MAKE) $(ARM64_SETTINGS) static workloads \
		WORKLOAD_LANGUAGES='c cc go java' GO='GOARCH=arm64 $(GO)' \
		WORKLOADS_LEFT_OUT='$(shell grep -l '^// cc: ' /dev/null $(WORKLOAD_SOURCES))'
