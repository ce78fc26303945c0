#include "libtrace/probe/plan/plan.h"

#include <elf.h>
#include <inttypes.h>
#include <string.h>

#include "libtrace/base/log.h"
#include "libtrace/base/parse.h"
#include "libtrace/base/text.h"
#include "libtrace/kern/features.h"
#include "libtrace/probe/points/semaphores.h"
#include "libtrace/probe/plan/support.h"
#include "libtrace/probe/attach/uprobe_events.h"

/* Room for the other files that a followed target turns out to use, as containers do. */
#define SPARE_FILES 256
#define MIN_SPARE_SITES 1024
#define MAX_SPARE_SITES 16384
#define SPARE_FUNCTIONS 1024
#define MAX_UNSHARED_EVENTS 4

static int parse_values(struct probe_plan *plan)
{
	const struct probe_options *options = plan->options;
	struct syntax_error error;

	if (options->where && !where__parse(options->where, &plan->where, &error))
		return syntax_error__report(&error, "--where", options->where);
	for (size_t i = 0; i < plan->where.count; i++) {
		const struct comparison *comparison = &plan->where.comparisons[i];

		plan->tests[i] = (struct wanted_value){ .ref = comparison->value,
							.what = "--where",
							.text = options->where,
							.comparison = comparison };
		plan->config.tests[plan->config.test_count++] = comparison->test;
	}
	VEC_FOR_EACH(&options->columns.words, text) {
		struct wanted_value *column = &plan->columns[plan->config.column_count++];

		*column = (struct wanted_value){ .what = "value", .text = *text };
		if (!value_ref__parse(*text, &column->ref, &error))
			return syntax_error__report(&error, "value", *text);
	}
	return 0;
}

static bool are_functions(const struct probe_points *points)
{
	return points->spec.kind == PROBE_KERNEL || points->spec.kind == PROBE_USER;
}

/* Tests come first, then columns. NULL past the last. */
static struct wanted_value *value_at(struct probe_plan *plan, size_t index)
{
	if (index < plan->config.test_count)
		return &plan->tests[index];
	index -= plan->config.test_count;
	return index < plan->config.column_count ? &plan->columns[index] : NULL;
}

static enum probe_pairing choose_pairing(struct probe_plan *plan)
{
	const struct probe_spec *spec = &plan->points->spec;
	bool needs_return = plan->options->is_timed;
	bool is_interrupt = spec->kind == PROBE_TRACEPOINT &&
			    (!strcmp(spec->group, "irq") || !strcmp(spec->group, "irq_vectors"));

	/* Where soft interrupts run in threads that can be preempted, --oncpu must follow those. */
	if (plan->until_points)
		return plan->options->same_cpu || (is_interrupt && !plan->options->on_cpu_only)
			       ? PAIR_CPU
			       : PAIR_THREAD;
	for (size_t i = 0; value_at(plan, i); i++)
		needs_return |= value_ref__is_result(&value_at(plan, i)->ref);
	if (!needs_return || !are_functions(plan->points))
		return PAIR_NONE;
	return spec->kind == PROBE_USER ? PAIR_FRAME : PAIR_RETURN;
}

int probe_plan__parse(struct probe_plan *plan, const struct probe_options *options)
{
	plan->options = options;

	int err = probe_points__new(options->pattern, options->is_regex, &plan->points);

	if (!err && options->until)
		err = probe_points__new(options->until, options->is_regex, &plan->until_points);
	err = err ?: parse_values(plan);
	if (err)
		return err;
	plan->config.pairing = choose_pairing(plan);
	if (options->is_timed && !plan->config.pairing && !options->list)
		return cli__usage_error(
			"'%s' has no return to time; name its end with --until PROBE",
			options->pattern);
	return 0;
}

static int find_points(const struct probe_plan *plan, struct probe_points *points,
		       const struct target_options *targets)
{
	uint64_t limit = plan->options->max_probes;
	int err = probe_points__find(points, targets);

	if (!limit && parse__u64(getenv("BCC_PROBE_LIMIT") ?: "", &limit))
		limit = DEFAULT_MAX_PROBES;
	if (!err && points->all.count > limit)
		return log_error(-E2BIG,
				 "'%s' matches %zu probes, more than %" PRIu64
				 "; narrow it with the help of --list, or raise --max-probes",
				 points->text, points->all.count, limit);
	if (!err && points->indirect_function)
		log_warn(
			"functions whose code may lie outside their file, such as %s, are left out",
			points->indirect_function);
	if (!err && points->unsafe_function)
		log_warn("functions that a probe would corrupt, such as %s, are left out",
			 points->unsafe_function);
	return err;
}

static int choose_kernel_method(const struct probe_plan *plan, struct probe_side *side)
{
	struct probe_points *points = side->points;
	bool has_kprobes = features__has_kprobes();
	/* A kprobe has the registers from which to find the caller. */
	bool prefers_kprobe =
		has_kprobes && (plan->options->avoids_fentry ||
				(plan->options->takes_stacks && !plan->config.pairing));
	int err = -E2BIG;

	if (points->all.count == 1 && !prefers_kprobe) {
		struct probe_arguments arguments;

		prototypes__describe(&points->prototypes, points->all.items[0].symbol, &arguments);
		err = probe_arguments__fit_trampoline(&arguments)
			      ? support__try_trampoline(points->all.items[0].symbol)
			      : -ENOTSUP;
	}
	if (err && !has_kprobes)
		return support__explain_no_kernel_probes(err);
	/* Kernels from before cookies stop such a walk at the probe's own trampoline. */
	if (plan->options->takes_stacks && !plan->options->omits_kernel_stacks &&
	    plan->config.pairing == PAIR_RETURN && !support__has_cookies())
		return log_error(-ENOTSUP, "this kernel cannot walk its stack from a return probe; "
					   "add -U for the user stack alone");
	side->method = err ? ATTACH_PERF : ATTACH_TRAMPOLINE;
	/* Pairing needs the stack pointer, which a multi-attached return may not have. */
	if (points->all.count > 1 && plan->config.pairing != PAIR_RETURN &&
	    support__has_multi_kprobes())
		side->method = ATTACH_KPROBES;
	return 0;
}

static int choose_method(const struct probe_plan *plan, struct probe_side *side)
{
	enum probe_kind kind = side->points->spec.kind;

	if (kind == PROBE_KERNEL)
		return choose_kernel_method(plan, side);
	side->method = kind == PROBE_TRACEPOINT	      ? ATTACH_TRACEPOINT
		       : support__has_multi_uprobes() ? ATTACH_UPROBES
						      : ATTACH_PERF;
	if (side->points->follows && uprobe_events__are_available())
		side->method = ATTACH_SHARED;
	return 0;
}

static int describe(const struct probe_side *side, size_t index, struct probe_arguments *arguments)
{
	int err = probe_points__describe(side->points, &side->places->items[index], arguments);

	if (side->method == ATTACH_TRAMPOLINE)
		probe_arguments__move_to_trampoline(arguments);
	if (are_functions(side->points) && !side->is_return)
		arguments->result = (struct probe_argument){};
	return err;
}

static void add_default_columns(struct probe_plan *plan)
{
	const struct probe_points *points = plan->points;
	struct probe_arguments arguments;

	VEC_FOR_EACH(&points->all, point) {
		if (point->name != points->all.items[0].name)
			return;
	}
	if ((points->spec.kind == PROBE_TRACEPOINT && points->tracefs_fd < 0) ||
	    describe(&plan->sides[0], 0, &arguments) || !arguments.are_declared)
		return;
	for (size_t i = 0; i < arguments.count && plan->config.column_count < PROBE_MAX_COLUMNS;
	     i++) {
		if (arguments.items[i].problem)
			continue;

		struct wanted_value *column = &plan->columns[plan->config.column_count++];

		*column = (struct wanted_value){ .what = "value", .text = column->ref.name };
		strcpy(column->ref.name, arguments.items[i].name);
		if (!column->ref.name[0])
			snprintf(column->ref.name, sizeof(column->ref.name), "arg%zu", i + 1);
	}
}

/* A name is the start's argument if it can be, then the end's, and then the running task's. */
static int place_value(struct probe_plan *plan, struct wanted_value *value)
{
	for (size_t i = 0; i < plan->side_count && value->ref.name[0] != '$'; i++) {
		struct probe_arguments arguments;
		int err = describe(&plan->sides[i], 0, &arguments);

		if (err)
			return err;
		if (value_ref__find(&value->ref, &arguments)) {
			value->is_at_end = i;
			plan->sides[i].reads_arguments = true;
			return 0;
		}
	}
	value->is_of_task = value_ref__find_of_task(&value->ref);
	value->is_at_end = plan->config.pairing && value_ref__is_result(&value->ref);
	plan->sides[value->is_at_end].reads_arguments |= !value->is_of_task;
	return 0;
}

static int bind_site(struct probe_plan *plan, const struct probe_side *side, size_t index,
		     struct probe_site *site)
{
	bool is_end = side != plan->sides;
	struct probe_arguments arguments = {};
	int err = side->reads_arguments ? describe(side, index, &arguments) : 0;
	struct wanted_value *value;

	for (size_t i = 0; !err && (value = value_at(plan, i)); i++) {
		struct probe_fetch *fetch = value->comparison
						    ? &site->tests[i]
						    : &site->columns[i - plan->config.test_count];

		if (value->is_at_end != is_end)
			continue;
		err = wanted_value__bind(value, side->places->items[index].name, &arguments, fetch);
		if (!err && !value->comparison && site->role == ROLE_START &&
		    (fetch->source == SOURCE_ARRAY || fetch->source == SOURCE_DYNAMIC))
			err = wanted_value__refuse(value, "this string is gone when the end comes");
	}
	return err;
}

static int add_sites(struct probe_plan *plan, struct probe_side *side)
{
	const struct probe_points *points = side->points;
	enum probe_role role = !plan->config.pairing ? ROLE_EVENT
			       : side == plan->sides ? ROLE_START
						     : ROLE_END;
	int err = 0;

	plan->config.direct_sites[role == ROLE_END] = plan->sites.count;
	for (size_t i = side->sites.count; i < side->places->count && !err; i++) {
		const struct probe_point *point = &side->places->items[i];
		bool has_returned =
			point->is_exit ? point->site_flags & SITE_IN_CALLER : side->is_return;
		bool added;
		uint32_t *function = table__insert(&plan->function_indexes, &point->name, &added);

		if (added) {
			*function = plan->functions.count;
			VEC_PUSH(&plan->functions, point->name);
		}

		struct probe_site site = {
			.function = *function,
			.tgid = point->tgid,
			.role = role,
			.flags = point->site_flags,
			.popped_bytes = has_returned && NATIVE_MACHINE == EM_X86_64 ? 8 : 0,
			.is_kernel_entry = points->spec.kind == PROBE_KERNEL && !side->is_return &&
					   side->method != ATTACH_TRAMPOLINE,
		};

		err = bind_site(plan, side, i, &site);
		VEC_PUSH(&side->sites, plan->sites.count);
		VEC_PUSH(&plan->sites, site);
	}
	/* It costs less, and the kernel does not skip it when it interrupts another probe. */
	if (side->method == ATTACH_TRACEPOINT && points->all.count == 1 && !side->reads_arguments &&
	    features__tracepoint_arguments(points->all.items[0].symbol) >= 0)
		side->method = ATTACH_RAW;
	return err;
}

static void finish_config(struct probe_plan *plan, const struct target_options *targets)
{
	const struct probe_options *options = plan->options;
	struct probe_config *config = &plan->config;

	plan->site_room = plan->sites.count;
	plan->function_room = plan->functions.count;
	if (probe_plan__follows(plan)) {
		plan->site_room +=
			MIN(MIN_SPARE_SITES + plan->sites.count * SPARE_FILES, MAX_SPARE_SITES);
		plan->function_room += SPARE_FUNCTIONS;
	}
	for (size_t i = 0; i < plan->side_count; i++)
		config->shares_events |= plan->sides[i].method == ATTACH_SHARED;
	for (uint32_t i = 0; i < config->column_count; i++)
		config->text_columns |= (uint32_t)(plan->columns[i].style == VALUE_TEXT) << i;
	config->text_count = __builtin_popcount(config->text_columns);
	config->min_duration_ns = options->min_duration_ns;
	config->cpu_plus_one = options->cpu_plus_one;
	config->max_level = options->max_level;
	config->on_cpu_only = options->on_cpu_only;
	config->has_cookies = support__has_cookies();
	config->filters_tasks = targets__are_named(targets);
	config->checks_tgid = targets->tgids.ids.count + targets->tids.ids.count > 1;
	config->skips_tracer = !config->filters_tasks && config->pairing != PAIR_CPU &&
			       (options->skips_tracer || plan->points->spec.binary);
}

static bool are_in_go(const struct probe_points *points)
{
	VEC_FOR_EACH(&points->all, point) {
		if (!(point->site_flags & SITE_IN_GO))
			return false;
	}
	return true;
}

/* A goroutine that parks resumes on any thread, and its own thread goes on to other work. */
static int follow_goroutines(struct probe_plan *plan)
{
	bool has_go = false;

	for (size_t i = 0; i < plan->side_count; i++) {
		VEC_FOR_EACH(plan->sides[i].places, point)
			has_go |= point->site_flags & SITE_IN_GO;
	}
	if (has_go && plan->options->on_cpu_only)
		return log_error(-ENOTSUP, "the kernel does not know a goroutine's time on a CPU; "
					   "leave out --oncpu, or use profile");
	if (!has_go || plan->config.pairing != PAIR_THREAD)
		return 0;
	if (!are_in_go(plan->points) || !are_in_go(plan->until_points))
		return log_error(-ENOTSUP, "a goroutine can change threads between the two probes; "
					   "name a Go function for both");
	plan->config.pairing = PAIR_GOROUTINE;
	return 0;
}

static bool has_lost_main_thread(const struct probe_points *points)
{
	VEC_FOR_EACH(&points->binaries, binary) {
		if ((*binary)->mapping.tid != (*binary)->mapping.tgid)
			return true;
	}
	return false;
}

/*
 * The kernel removes perf events strictly one at a time, so many are better shared. And the other
 * methods know a process by its main thread.
 */
static void share_where_better(struct probe_plan *plan)
{
	size_t events = 0;
	bool is_better = false;

	for (struct probe_side *side = plan->sides; side < plan->sides + plan->side_count; side++) {
		events += side->points->spec.binary && side->method == ATTACH_PERF
				  ? side->places->count
				  : 0;
		is_better |= has_lost_main_thread(side->points) || events > MAX_UNSHARED_EVENTS;
	}
	/* A return's registers do not say which function it is from. */
	for (struct probe_side *side = plan->sides; side < plan->sides + plan->side_count; side++) {
		if (side->points->spec.kind == PROBE_KERNEL && side->method == ATTACH_PERF &&
		    !side->is_return && side->places->count > MAX_UNSHARED_EVENTS &&
		    side->places->items[0].address && uprobe_events__are_available())
			side->method = ATTACH_SHARED;
	}
	for (size_t i = 0; is_better && i < plan->side_count; i++) {
		if (plan->sides[i].points->spec.binary && uprobe_events__are_available())
			plan->sides[i].method = ATTACH_SHARED;
	}
}

static int find_sides(struct probe_plan *plan, const struct target_options *targets)
{
	struct probe_side *start = &plan->sides[0], *end = &plan->sides[1];

	start->points = plan->points;
	start->places = &plan->points->all;
	plan->side_count = plan->config.pairing ? 2 : 1;

	int err = find_points(plan, start->points, targets) ?: choose_method(plan, start);

	if (err || !plan->until_points) {
		*end = *start;
		end->is_return = plan->config.pairing;
		if (!err && !plan->config.pairing && start->points->spec.kind == PROBE_USER) {
			probe_points__add_loops(end->points, 0);
			end->places = &end->points->exits;
			plan->config.skips_loops = end->places->count;
			plan->side_count += plan->config.skips_loops;
		}
		if (!err && plan->config.pairing == PAIR_FRAME) {
			probe_points__add_exits(end->points, 0);
			end->places = &end->points->exits;
			if (!end->places->count)
				return log_error(-ENOENT,
						 "'%s' never returns, so it has no time or result; "
						 "count its calls with funccount",
						 plan->points->text);
		}
		return err;
	}
	end->points = plan->until_points;
	end->places = &plan->until_points->all;
	return find_points(plan, end->points, targets) ?: choose_method(plan, end);
}

bool probe_plan__has_shadows(const struct probe_plan *plan)
{
	return semaphores__have_shadows(plan->points) ||
	       (plan->until_points && semaphores__have_shadows(plan->until_points));
}

/* Such a probe cannot be inherited, nor go into a whole file. A process gets it when ready. */
static int mind_shadows(struct probe_plan *plan, const struct target_options *targets)
{
	int err = 0;

	for (size_t i = 0; !err && i < plan->side_count; i++) {
		struct probe_side *side = &plan->sides[i];

		if (!targets__are_named(targets))
			side->points->follows = side->points->spec.binary;
		if (!side->points->follows)
			err = semaphores__check(side->points);
		else if (side->method == ATTACH_SHARED)
			side->method = support__has_multi_uprobes() ? ATTACH_UPROBES : ATTACH_PERF;
	}
	return err;
}

static int make_sides(struct probe_plan *plan, const struct target_options *targets)
{
	int err = find_sides(plan, targets);

	if (err)
		return err;
	share_where_better(plan);
	return probe_plan__has_shadows(plan) ? mind_shadows(plan, targets) : 0;
}

int probe_plan__make(struct probe_plan *plan, const struct target_options *targets)
{
	plan->function_indexes = TABLE_OF(const char *, uint32_t);

	int err = make_sides(plan, targets) ?: follow_goroutines(plan);

	if (!err && plan->options->shows_all_columns && !plan->config.column_count)
		add_default_columns(plan);
	for (size_t i = 0; !err && value_at(plan, i); i++)
		err = place_value(plan, value_at(plan, i));
	for (size_t i = 0; !err && i < plan->side_count; i++)
		err = add_sites(plan, &plan->sides[i]);
	if (!err)
		finish_config(plan, targets);
	prototypes__done(&plan->points->prototypes);
	return err;
}

bool probe_plan__follows(const struct probe_plan *plan)
{
	return plan->points->follows || (plan->until_points && plan->until_points->follows);
}

bool probe_plan__has_tickets(const struct probe_plan *plan)
{
	return plan->sides[!plan->points->follows].method == ATTACH_SHARED;
}

int probe_plan__add_file(struct probe_plan *plan, struct probe_points *points,
			 const struct binary *binary)
{
	size_t entries = points->all.count, exits = points->exits.count;
	size_t sites = plan->sites.count, functions = plan->functions.count;
	int err = 0;

	probe_points__add_file(points, binary);
	if (plan->config.pairing == PAIR_FRAME)
		probe_points__add_exits(points, entries);
	if (plan->config.skips_loops)
		probe_points__add_loops(points, entries);
	for (size_t i = 0; !err && i < plan->side_count; i++)
		err = add_sites(plan, &plan->sides[i]);
	if (plan->sites.count > plan->site_room || plan->functions.count > plan->function_room)
		err = err ?: -ENOSPC;
	if (!err)
		return 0;
	points->all.count = entries;
	points->exits.count = exits;
	plan->sites.count = sites;
	while (plan->functions.count > functions)
		table__remove(&plan->function_indexes,
			      &plan->functions.items[--plan->functions.count]);
	for (struct probe_side *side = plan->sides; side < plan->sides + plan->side_count; side++)
		side->sites.count = MIN(side->sites.count, side->places->count);
	return err;
}

void probe_plan__done(struct probe_plan *plan)
{
	for (size_t i = 0; i < ARRAY_SIZE(plan->sides); i++)
		VEC_DONE(&plan->sides[i].sites);
	table__done(&plan->function_indexes);
	probe_points__free(plan->points);
	probe_points__free(plan->until_points);
	VEC_DONE(&plan->sites);
	VEC_DONE(&plan->functions);
}
