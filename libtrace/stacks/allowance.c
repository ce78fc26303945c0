#include "libtrace/stacks/allowance.h"

#include "libtrace/base/clock.h"
#include "libtrace/base/macros.h"
#include "libtrace/sys/memory_budget.h"

/* The check at the start left room for this much, which is all that most runs need. */
#define GRANTED_BYTES (1LL << 20)
#define MAX_CREDIT_BYTES (16LL << 20)
/* Any less is not worth another look. */
#define MIN_CREDIT_BYTES (64LL << 10)
/* Others are taken to fill no more than this in a nanosecond, which is 4 GB a second. */
#define FASTEST_GROWTH_BYTES 4
#define AMPLE_BYTES (1LL << 30)

static int64_t look(struct allowance *allowance)
{
	int64_t spare = memory_budget__spare(allowance->charged + AMPLE_BYTES);
	int64_t credit = MIN((spare - allowance->charged) / 2, MAX_CREDIT_BYTES);

	allowance->is_spent = credit < MIN_CREDIT_BYTES;
	/* Charges are estimates, so the next look comes well before the end. */
	allowance->credit = credit > 0 ? credit / 2 : credit;
	allowance->next_look_ns = clock__monotonic_ns() +
				  MIN(MAX(spare, 0) / FASTEST_GROWTH_BYTES, (int64_t)NSEC_PER_SEC);
	return spare;
}

static bool admits(struct allowance *allowance, int64_t overdraft)
{
	if (allowance->charged < allowance->granted + GRANTED_BYTES)
		return true;
	if (allowance->credit <= 0 && !allowance->is_spent)
		look(allowance);
	if (!allowance->is_spent || (overdraft && allowance->credit > -overdraft))
		return true;
	allowance->has_refused = true;
	return false;
}

bool allowance__admits_stack(struct allowance *allowance)
{
	return admits(allowance, 0);
}

bool allowance__admits_record(struct allowance *allowance)
{
	return admits(allowance, allowance->charged / 4);
}

void allowance__charge(struct allowance *allowance, size_t bytes_now, size_t bytes_at_report)
{
	allowance->charged += (int64_t)(bytes_now + bytes_at_report);
	allowance->credit -= (int64_t)(bytes_now + bytes_at_report);
	memory_budget__promise(bytes_at_report);
}

void allowance__grant(struct allowance *allowance)
{
	allowance->granted = allowance->charged;
}

void allowance__settle(struct allowance *allowance, size_t bytes)
{
	*allowance = (struct allowance){ .charged = (int64_t)bytes,
					 .has_refused = allowance->has_refused };
	memory_budget__forget_promises();
}

bool allowance__review(struct allowance *allowance)
{
	return clock__monotonic_ns() < allowance->next_look_ns ||
	       look(allowance) >= allowance->charged / 4;
}
