#include "libtrace/report/stack_summary.h"

#include "libtrace/base/log.h"

void stack_summary__print(struct stack_capture *capture, const struct stack_profile *profile)
{
	const char *problem =
		capture->kernel_symbols ? kernel_symbols__problem(capture->kernel_symbols) : NULL;
	uint64_t total = 0;

	if (problem)
		log_warn("%s", problem);
	for (size_t i = 0; i < profile->count; i++)
		total += profile->records[i].weight;
	if (total)
		log_note("%.1f%% of the total is in whole stacks",
			 100.0 * (double)(total - profile->truncated - profile->lost) /
				 (double)total);
	else
		log_note("nothing was recorded; check that the target was active");
}
