#include "libtrace/path/ration.h"

#include <stdlib.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/macros.h"

/* Ten spans a second or 5% of a CPU, whichever is less, with 200 spans saved for a burst. */
#define MIN_PRICE_NS (100 * NSEC_PER_MSEC)
#define CPU_PRICE 20
#define SAVINGS_NS (200 * MIN_PRICE_NS)
/* What takes longer is done once, as is reading a file's symbols. A search of the records is not.
 */
#define MAX_PRICE_NS (4 * NSEC_PER_SEC)

bool ration__allows(const struct ration *ration, uint64_t now_ns)
{
	return ration->paid_until_ns < now_ns + SAVINGS_NS;
}

void ration__charge(struct ration *ration, uint64_t cpu_ns, uint64_t search_ns, uint64_t now_ns)
{
	uint64_t price_ns = MIN(MAX(cpu_ns * CPU_PRICE, MIN_PRICE_NS), MAX_PRICE_NS);

	ration->paid_until_ns =
		MAX(ration->paid_until_ns, now_ns) + MAX(price_ns, search_ns * CPU_PRICE);
}

void ration__put_by(struct ration *ration, const struct trigger *trigger)
{
	struct pick pick = { *trigger, 1, trigger->end_ns - trigger->began_ns };
	struct pick *sample = &ration->sample;

	if (pick.ns >= ration->worst.ns) {
		struct pick displaced = ration->worst;

		ration->worst = pick;
		pick = displaced;
	}
	if (!pick.count)
		return;
	sample->ns += pick.ns;
	if (!sample->count++ || erand48(ration->seed) * (double)sample->ns < (double)pick.ns)
		sample->trigger = pick.trigger;
}

size_t ration__take(struct ration *ration, struct pick picks[static 2])
{
	picks[0] = ration->worst;
	picks[1] = ration->sample;
	ration->worst = ration->sample = (struct pick){};
	return !!picks[0].count + !!picks[1].count;
}
