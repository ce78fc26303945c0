#include "libtrace/probe/plan/plan.h"

#include <elf.h>
#include <string.h>

#include "libtrace/base/mem.h"
#include "libtrace/kern/features.h"
#include "libtrace/kern/vmap_lock.h"
#include "libtrace/probe/kernel/support.h"

/* Room for the other files that a followed target turns out to use, as containers do. */
#define SPARE_FILES 256
#define MIN_SPARE_SITES 1024
#define MAX_SPARE_SITES 16384
#define SPARE_FUNCTIONS 1024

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

static bool is_interrupt(const struct probe_spec *spec)
{
	return spec->kind == PROBE_TRACEPOINT &&
	       (!strcmp(spec->group, "irq") || !strcmp(spec->group, "irq_vectors"));
}

int probe_plan__check_services(const struct probe_plan *plan, bool per_service)
{
	if (per_service && (is_interrupt(&plan->points->spec) || plan->config.pairing == PAIR_CPU))
		return cli__usage_error(
			"interrupts and spans on a CPU belong to no service; leave out --per-service");
	return 0;
}

static enum probe_pairing choose_pairing(struct probe_plan *plan)
{
	const struct probe_spec *spec = &plan->points->spec;
	bool needs_return = plan->options->is_timed;

	/* Where soft interrupts run in threads that can be preempted, --oncpu must follow those. */
	if (plan->until_points)
		return plan->options->same_cpu ||
				       (is_interrupt(spec) && !plan->options->on_cpu_only)
			       ? PAIR_CPU
			       : PAIR_THREAD;
	for (size_t i = 0; value_at(plan, i); i++)
		needs_return |= value_ref__is_result(&value_at(plan, i)->ref);
	if (!needs_return || !are_functions(plan->points))
		return PAIR_NONE;
	return spec->kind == PROBE_USER ? PAIR_FRAME : PAIR_RETURN;
}

static int parse(struct probe_plan *plan)
{
	const struct probe_options *options = plan->options;
	int err = probe_points__new(options->pattern, options->is_regex, &plan->points);

	if (!err && options->until)
		err = probe_points__new(options->until, options->is_regex, &plan->until_points);
	err = err ?: parse_values(plan);
	if (err)
		return err;
	plan->points->finder = options->finder;
	plan->config.pairing = choose_pairing(plan);
	if (options->is_timed && !plan->config.pairing && !options->list)
		return cli__usage_error(
			"'%s' has no return to time; name its end with --until PROBE",
			options->pattern);
	return 0;
}

/* For --check alone, tracepoints that every kernel has let the tool load and attach. */
static int choose_stand_ins(struct probe_options *options)
{
	if (options->list || options->where || options->until || options->columns.words.count)
		return cli__usage_error("PATTERN is missing; see --help");
	options->pattern = "t:sched:sched_process_fork";
	options->until = options->is_timed ? "t:sched:sched_process_exit" : NULL;
	options->is_regex = false;
	return 0;
}

int probe_plan__new(struct probe_options *options, const struct target_options *targets,
		    struct probe_plan **ret_plan)
{
	OWNED(probe_plan) *plan = MEM_NEW(struct probe_plan);
	int err = options->pattern ? 0 : choose_stand_ins(options);

	plan->options = options;
	plan->function_indexes = TABLE_OF(const char *, uint32_t);
	err = err ?: parse(plan);
	if (!err && options->list)
		return probe_points__find(plan->points, targets) ?: probe_points__list(plan->points, stdout) ?: CLI_FINISHED;
	if (!err)
		*ret_plan = TAKE_PTR(plan);
	return err;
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
			.tag = point->tag,
			.popped_bytes = has_returned && ARCH_X86_64 ? 8 : 0,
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

static bool reads_text(const struct probe_config *config)
{
	bool tests_text = false;

	for (uint32_t i = 0; i < config->test_count; i++)
		tests_text |= config->tests[i].is_text;
	return tests_text || config->text_count;
}

/* No lock of the kernel's is held at a user probe, or at either end of a system call. */
static bool may_fire_under_locks(const struct probe_spec *spec)
{
	if (spec->kind == PROBE_TRACEPOINT)
		return !spec->group || strcmp(spec->group, "syscalls") != 0;
	return spec->kind == PROBE_KERNEL;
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
	FOR_EACH_SIDE(plan, side)
		config->shares_events |= side->method == ATTACH_SHARED;
	for (uint32_t i = 0; i < config->column_count; i++)
		config->text_columns |= (uint32_t)(plan->columns[i].style == VALUE_TEXT) << i;
	config->text_count = __builtin_popcount(config->text_columns);
	FOR_EACH_SIDE(plan, side) {
		if (!config->vmap_lock && reads_text(config) &&
		    may_fire_under_locks(&side->points->spec))
			config->vmap_lock = vmap_lock__locate();
	}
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

int probe_plan__make(struct probe_plan *plan, const struct target_options *targets)
{
	int err = probe_plan__find_sides(plan, targets);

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
	FOR_EACH_SIDE(plan, side)
		side->sites.count = MIN(side->sites.count, side->places->count);
	return err;
}

void probe_plan__free(struct probe_plan *plan)
{
	for (size_t i = 0; i < ARRAY_SIZE(plan->sides); i++)
		VEC_DONE(&plan->sides[i].sites);
	table__done(&plan->function_indexes);
	probe_points__free(plan->points);
	probe_points__free(plan->until_points);
	VEC_DONE(&plan->sites);
	VEC_DONE(&plan->functions);
	free(plan);
}
