#include "libtrace/net/unlisted_requests.h"

#include <inttypes.h>

#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"

bool unlisted_requests__take(struct unlisted_requests *unlisted, const struct open_request *open)
{
	if (open->kind == CONNECTION_STREAM || open->kind == CONNECTION_HIDDEN)
		unlisted->untimed++;
	else if (open->kind == CONNECTION_DOUBTFUL)
		unlisted->doubtful += open->age_ns >= unlisted->slower_ns;
	else
		return false;
	return true;
}

static void warn_of(char **all, const char *head, uint64_t count, const char *tail)
{
	if (!count)
		return;

	OWNED_MEM char *line = mem__printf("%s %" PRIu64 " %s", head, count, tail);
	OWNED_MEM char *before = *all;

	log_warn("%s", line);
	*all = mem__printf("%s%s%s", before ?: "", before ? "; " : "", line);
}

char *unlisted_requests__warn(const struct unlisted_requests *unlisted, struct loss_bpf loss)
{
	char *all = NULL;

	warn_of(&all, "not listed:", unlisted->doubtful,
		"connections may hold a request from before the trace");
	warn_of(&all, "not listed: no turns can be told in", unlisted->untimed, "connections");
	warn_of(&all, "lost", loss__read(loss, LOSS_UNPAIRED),
		"requests whose start or end could not be recorded");
	return all;
}
