#include "libtrace/cli/threshold.h"

#include <string.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/base/parse.h"

const char *threshold__set(const struct cli_option *row, const char *value)
{
	OWNED_MEM char *time = mem__printf("%s%s", value, strpbrk(value, "smhd") ? "" : "ms");
	struct threshold *threshold = row->dest;

	threshold->is_given = true;
	return parse__duration_ns(time, &threshold->ns) ? "milliseconds, such as 10 or 0.5" : NULL;
}
