#include "libtrace/probe/plan/options.h"

#include <bpf/libbpf.h>

#include "libtrace/stacks/options.h"

const char *probe_options__set_cpu(const struct cli_option *row, const char *value)
{
	struct probe_options *options = row->dest;
	const char *expected =
		cli__set_range(&(struct cli_option){ .dest = &options->cpu_plus_one,
						     .max = libbpf_num_possible_cpus() - 1 },
			       value);

	options->cpu_plus_one++;
	return expected;
}

void probe_options__choose_stacks(struct probe_options *options, const struct stack_options *stacks)
{
	options->takes_stacks |= stacks->halves != STACKS_BOTH;
	options->omits_kernel_stacks = stacks->halves == STACKS_USER;
}
