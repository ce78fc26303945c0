# `make test-runtimes`: the languages' releases that Debian lacks, and some of its own on arm64.
RUNTIMES_DIR ?= $(BUILD)/runtimes
RUNTIME_RELEASES := python-3.9 python-3.10 python-3.12 python-3.13 python-3.14
RUNTIME_RELEASES += openjdk-8 openjdk-11 openjdk-21 openjdk-25
RUNTIME_RELEASES += php-7.4 php-8.0 php-8.1 php-8.5
RUNTIME_RELEASES += nodejs-18 nodejs-20 nodejs-22 nodejs-24 nodejs-25 nodejs-26
RUNTIME_RELEASES += ruby-3.2 ruby-3.3 ruby-3.4 ruby-4.0 perl-5.32 perl-5.44
RUNTIME_RELEASES += go-1.22 go-1.26
RUNTIME_TESTS := tests/live/test_python.py tests/live/test_java.py
RUNTIME_TESTS += tests/live/test_php.py tests/live/test_node.py
RUNTIME_TESTS += tests/live/test_ruby.py tests/live/test_perl.py
RUNTIME_TESTS += tests/live/test_taskwait.py tests/live/test_taskwait_asyncio.py

$(RUNTIMES_DIR)/%/conda-meta:
	@command -v micromamba >/dev/null || \
		{ echo "micromamba is needed to fetch $*; install it and try again" >&2; exit 1; }
	micromamba create -q -y -p $(abspath $(@D)) --override-channels -c conda-forge $(subst -,=,$*)
# As distributions ship it. A new file is made, since the old is a link into micromamba's cache.
	$(if $(filter ruby-%,$*),library=$$(readlink -f $(@D)/lib/libruby.so) && \
		strip -o $$library.new $$library && mv $$library.new $$library)

.PHONY: test-runtimes test-runtimes-host test-runtimes-arm64
test-runtimes: test-runtimes-host
	@$(MAKE) test-runtimes-arm64

test-runtimes-host: all workloads $(RUNTIME_RELEASES:%=$(RUNTIMES_DIR)/%/conda-meta)
	@TRACEWELL_RUNTIMES=$(abspath $(RUNTIMES_DIR)) $(RUN_TESTS) pytest $(RUNTIME_TESTS)

test-runtimes-arm64:
	@FOREIGN_PACKAGES='default-jre-headless perl ruby' $(MAKE) pytest GUEST=6.12-arm64 \
		T='$(RUNTIME_TESTS) -k "running and (c1 or threads)"'
