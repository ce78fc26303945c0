#include "libtrace/cli/given.h"

#include "libtrace/base/vec.h"

static VEC(struct given_option) options;

void given__note(const char *name, const char *value)
{
	VEC_PUSH(&options, (struct given_option){ name, value });
}

const struct given_option *given__option(size_t index)
{
	return index < options.count ? &options.items[index] : NULL;
}
