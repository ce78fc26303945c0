/* memleak: the stacks whose memory is never freed. */
#include <string.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/kern/features.h"
#include "libtrace/leak/heap_probes.h"
#include "libtrace/leak/leak_report.h"

#include "memleak.skel.h"
#include "memleak_kernel.skel.h"

#define TEXT_INTERVAL_NS (5 * NSEC_PER_SEC)

static struct {
	struct session_options session;
	struct stack_options stacks;
	struct leak_options leaks;
	bool per_cpu, ignored;
} opt = {
	.session.output.writers = leak_writers,
	.stacks.style.per_process = true,
	.leaks = { .older_ms = OLDER_UNSET, .max_size = INT64_MAX, .sample_every = 1, .top = 10 },
};

static const char *const order_names[] = { "growth", "size", "count", NULL };

/* -o is a file in every tool here, and an age in BCC's memleak. */
static const char *set_output_or_age(const struct cli_option *row, const char *value)
{
	if (!*value || value[strspn(value, "0123456789")])
		return word_list__add(row, value);
	return cli__set_range(&(struct cli_option){ .dest = &opt.leaks.older_ms, .max = INT32_MAX },
			      value);
}

static const char *set_command(const struct cli_option *row, const char *value)
{
	static VEC(char *) words;
	static char *text;
	char *rest = NULL;

	free(text);
	text = mem__strdup(value);
	words.count = 0;
	for (char *word = strtok_r(text, " \t\n", &rest); word;
	     word = strtok_r(NULL, " \t\n", &rest))
		VEC_PUSH(&words, word);
	VEC_PUSH(&words, NULL);
	opt.session.targets.command = words.items;
	return words.count > 1 ? NULL : "a command";
}

static const char *set_no_age(const struct cli_option *row, const char *value)
{
	opt.leaks.older_ms = 0;
	return NULL;
}

/* A row hides any later one with its letter, such as the stack tools' -a and -o. */
static const struct cli_option options[] = {
	CLI_POSITIONAL("interval", cli__set_duration, &opt.session.schedule.interval_ns,
		       "time between reports, such as 30 or 5m (5 for text, else one at the end)"),
	CLI_POSITIONAL("count", cli__set_range, &opt.session.schedule.count,
		       "number of reports (no limit)", .max = INT64_MAX),
	CLI_HEADING("Allocations (the kernel's, if there is no target)"),
	CLI_RANGE(0, "older", "MS", &opt.leaks.older_ms, 0, INT32_MAX,
		  "all blocks of this age, and no others (by each stack's history)"),
	CLI_RANGE('z', "min-size", "BYTES", &opt.leaks.min_size, 0, INT64_MAX, "none smaller"),
	CLI_RANGE('Z', "max-size", "BYTES", &opt.leaks.max_size, 0, INT64_MAX, "none larger"),
	CLI_RANGE('s', "sample-rate", "N", &opt.leaks.sample_every, 1, 100000,
		  "track one in N, and count it N times"),
	CLI_FLAG(0, "exact", &opt.leaks.is_exact, "track every block, whatever that costs"),
	CLI_FLAG(0, "resident", &opt.leaks.wants_resident,
		 "place no probe, and show who grows the resident set"),
	CLI_STRING('O', "obj", "FILE", &opt.leaks.object,
		   "the library or program that has malloc (the one in use)"),
	CLI_STRING('S', "symbols-prefix", "PREFIX", &opt.leaks.prefix,
		   "what comes before malloc and free in their names"),
	CLI_CHOICE('K', "kernel-stacks-only", &opt.stacks.halves, STACKS_KERNEL,
		   "the kernel's allocations while the target runs, in place of its own"),
	CLI_CHOICE('U', "user-stacks-only", &opt.stacks.halves, STACKS_USER, NULL),
	CLI_FLAG('d', "delimited", &opt.ignored, NULL),
	CLI_FLAG('P', "percpu", &opt.per_cpu, "the kernel's per-CPU allocations, and no others"),
	CLI_OPTION('C', "combined-only", NULL, set_no_age, NULL, "as --older 0"),
	CLI_FLAG('F', "wa-missing-free", &opt.ignored, NULL),
	CLI_HEADING("Text"),
	CLI_RANGE('T', "top", "N", &opt.leaks.top, 1, INT32_MAX, "show this many stacks (10)"),
	CLI_WORD(0, "sort", "growth|size|count", &opt.leaks.order, order_names,
		 "what ranks them; the first is printed last (growth)"),
	CLI_FLAG('a', "show-allocs", &opt.leaks.shows_blocks, "list each block's address and size"),
	CLI_FLAG('t', "trace", &opt.leaks.traces, "print a line for each allocation and free"),
	OPTS_STACK(&opt.stacks),
	OPTS_STACK_VIEW(&opt.stacks.style),
	CLI_HEADING("Output"),
	OPT_FOLDED(&opt.session.output),
	OPT_JSON(&opt.session.output),
	CLI_OPTION(0, "output", "FILE", word_list__add, &opt.session.output.paths,
		   "write to FILE, in the format its ending names; may be repeated"),
	CLI_OPTION('o', NULL, "FILE", set_output_or_age, &opt.session.output.paths,
		   "the same, but a whole number is --older"),
	OPTS_OUTPUT(&opt.session.output),
	OPTS_LABELS(&opt.session.labels),
	OPTS_TARGET(&opt.session.targets, 0, 0),
	CLI_OPTION('c', "command", "'COMMAND...'", set_command, NULL, "the same, split at spaces",
		   .exclusive = &opt.session.targets),
	OPTS_SESSION(&opt.session),
	{},
};

static int check_options(bool in_kernel)
{
	const struct leak_options *leaks = &opt.leaks;

	if (leaks->min_size > leaks->max_size)
		return cli__usage_error(
			"--min-size is above --max-size, so nothing would be shown");
	if (in_kernel && (opt.stacks.halves == STACKS_USER || leaks->wants_resident ||
			  leaks->object || leaks->prefix))
		return cli__usage_error(
			"-U, --resident, --obj and --symbols-prefix are for a "
			"process's memory; give a target such as -p, and no -K or -P");
	if (in_kernel && opt.session.labels.per_service)
		return cli__usage_error("the kernel's memory belongs to no service; leave out "
					"--per-service, or give a target");
	return 0;
}

/* Each report has all that is held, so a second in one stream would count it twice. */
static void choose_schedule(struct schedule *schedule, const struct output_options *output)
{
	if (!schedule->interval_ns && !output->paths.words.count &&
	    (!output->format || output->format == FORMAT_TEXT))
		schedule->interval_ns = TEXT_INTERVAL_NS;
	if (schedule->count == 1)
		*schedule = (struct schedule){ .duration_ns = schedule->interval_ns };
}

static int trace(struct stack_capture *capture, struct blocks *blocks, const char *what)
{
	OWNED_MEM char *banner = mem__printf("Attaching to %s, Ctrl+C to quit.", what);

	return leak_report__new(capture, blocks, &opt.leaks)
		       ? session__run(capture->session, banner)
		       : -errno;
}

static int warn_of_unseen_frees(void *unused)
{
	log_warn("this kernel has no kprobes, so objects that it frees in bulk or by RCU "
		 "look held; trust only what keeps growing");
	return 0;
}

static void follow_untraced_frees(struct session *session, struct memleak_kernel_bpf *skel)
{
	static const struct part warning = { .started = warn_of_unseen_frees };
	bool can_probe = !opt.per_cpu && features__has_kprobes();

	bpf_program__set_autoload(skel->progs.on_bulk_free,
				  can_probe && features__has_function("kmem_cache_free_bulk"));
	bpf_program__set_autoload(skel->progs.on_rcu_free,
				  can_probe && features__has_function("kvfree_call_rcu"));
	if (!opt.per_cpu && !can_probe)
		session__own(session, &warning, NULL);
}

static void choose_allocators(struct memleak_kernel_bpf *skel)
{
	struct bpf_program *usual[] = {
		skel->progs.on_kmalloc,		 skel->progs.on_kfree,
		skel->progs.on_kmem_cache_alloc, skel->progs.on_kmem_cache_free,
		skel->progs.on_mm_page_alloc,	 skel->progs.on_mm_page_free
	};
	/* These are gone from Linux 6.1. */
	struct bpf_program *for_node[] = { skel->progs.on_kmalloc_node,
					   skel->progs.on_kmem_cache_alloc_node };

	for (size_t i = 0; i < ARRAY_SIZE(usual); i++)
		bpf_program__set_autoload(usual[i], !opt.per_cpu);
	for (size_t i = 0; i < ARRAY_SIZE(for_node); i++)
		bpf_program__set_autoload(for_node[i],
					  !opt.per_cpu && features__has_hook_of(for_node[i]));
	bpf_program__set_autoload(skel->progs.on_percpu_alloc_percpu, opt.per_cpu);
	bpf_program__set_autoload(skel->progs.on_percpu_free_percpu, opt.per_cpu);
}

static int trace_kernel(struct session *session)
{
	struct memleak_kernel_bpf *skel = SESSION_OPEN(session, memleak_kernel_bpf);

	if (!skel)
		return -errno;
	choose_allocators(skel);
	follow_untraced_frees(session, skel);
	opt.stacks.halves = STACKS_KERNEL;

	struct stack_capture *capture = stack_capture__new(session, STACKS_BPF(skel), &opt.stacks);

	return trace(capture, blocks__new(session, BLOCKS_BPF(skel, NULL), &opt.leaks),
		     "kernel allocators");
}

static int trace_processes(struct session *session)
{
	const struct target_options *targets = &opt.session.targets;
	struct memleak_bpf *skel = SESSION_OPEN(session, memleak_bpf);

	if (!skel)
		return -errno;
	opt.stacks.halves = STACKS_USER;

	struct stack_capture *capture = stack_capture__new(session, STACKS_BPF(skel), &opt.stacks);
	struct blocks *blocks =
		blocks__new(session, BLOCKS_BPF(skel, skel->maps.block_owners), &opt.leaks);
	OWNED_MEM char *what = targets->tgids.ids.count == 1 && !targets->children
				       ? mem__printf("pid %u", targets->tgids.ids.items[0])
				       : targets__describe(targets, IDS_PLAIN);

	return heap_probes__new(blocks, HEAP_BPF(skel), &opt.leaks) ?: trace(capture, blocks, what);
}

static int run(void)
{
	bool in_kernel = !targets__are_named(&opt.session.targets) || opt.per_cpu ||
			 opt.stacks.halves == STACKS_KERNEL;
	int err = check_options(in_kernel);

	if (err)
		return err;
	choose_schedule(&opt.session.schedule, &opt.session.output);

	OWNED(session) *session = session__new(&opt.session);

	if (!session)
		return -errno;
	return in_kernel ? trace_kernel(session) : trace_processes(session);
}

const struct cli memleak_tool = {
	.question = "Which code allocates memory and never frees it?",
	.summary =
		"Show the memory that was allocated during the trace and is still held, by stack.",
	.examples =
		"memleak -p 185                      every 5 s, the ten likeliest leaks\n"
		"memleak -p 185 -o leak.html 10m 1   a flame graph of what ten minutes left behind\n"
		"memleak --exact -- ./job            what a program still held at its exit\n"
		"memleak 60                          the kernel's own allocations\n",
	.options = options,
	.run = run,
};
