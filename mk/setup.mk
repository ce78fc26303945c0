# `make setup GOAL...` installs packages, then starts a fresh make for the other goals.
GOALS := $(filter-out setup,$(MAKECMDGOALS))
BUILD_ONLY_GOALS := all clean deb demo image install man static
PACKAGE_SETS := build $(if $(filter-out $(BUILD_ONLY_GOALS),$(or $(GOALS),test)),test)

.PHONY: setup after-setup $(GOALS)
setup:
	@mk/setup.sh $(PACKAGE_SETS)

after-setup: setup
	@$(MAKE) $(GOALS)

$(GOALS): after-setup
	@:
