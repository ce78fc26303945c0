#include "libtrace/path/span_filter.h"

#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/io/quantity.h"

#define MIN_FOCUSED_SHARE 0.1
#define MAX_IGNORED_SHARE 0.5

/* As a cause names it, so that the name can be pasted. */
static bool matches_process(const struct task_stacks *task, const struct word_list *patterns)
{
	OWNED_MEM char *name = mem__printf("%s/%u", task->comm, task->tgid);

	return word_list__allows(patterns, name);
}

/* For each of the waits and then of the pieces, whether its own stack matches. Free it. */
static bool *match_stacks(const struct span *span, const struct stack_style *style,
			  const struct word_list *patterns)
{
	size_t count = path__count(&span->path);
	OWNED_MEM struct task_stacks *tasks = mem__alloc(count + 1, sizeof(*tasks));
	OWNED_MEM struct sample *samples = mem__alloc(count + 1, sizeof(*samples));
	bool *matched = mem__alloc(count + 1, sizeof(*matched));
	struct stack_profile profile = { STACK_LAYOUT_WAITS, .samples = samples, .count = count };

	for (size_t i = 0; i < count; i++) {
		tasks[i] = span__task(span, path__at(&span->path, i));
		samples[i] = (struct sample){ &span->labels, .hops = 1, .tasks = &tasks[i] };
		matched[i] = true;
	}
	free(stack_filter__apply(&profile, &(struct stack_style){ .per_service = style->per_service,
								  .filter.ignore = *patterns }));
	for (size_t i = 0; i < profile.count; i++)
		matched[profile.kept[i]] = matches_process(&tasks[profile.kept[i]], patterns);
	free((void *)profile.kept);
	return matched;
}

/* A piece matches by its state, by its stack, or by that of a wait which it held up. */
static double matching_share(const struct span *span, const struct stack_style *style,
			     const struct word_list *patterns, bool unknown_may_match)
{
	if (word_list__allows(patterns, span->title))
		return 1;

	OWNED_MEM bool *matched = match_stacks(span, style, patterns);
	uint64_t ns = 0;

	for (size_t i = 0; i < path__count(&span->path); i++) {
		const struct piece *piece = path__at(&span->path, i);

		matched[i] |= piece->held_up && matched[piece->held_up - 1];
		if (i < span->path.waits.count)
			continue;
		if (matched[i] || word_list__allows(patterns, piece_state__name(piece->state)) ||
		    (unknown_may_match && piece->state == PIECE_UNKNOWN && !piece->stack))
			ns += piece__ns(piece);
	}
	return (double)ns / (double)MAX(trigger__ns(&span->trigger), 1);
}

bool span_filter__keeps(struct span_filter *filter, const struct stack_style *style,
			const struct span *span, uint64_t weight_ns)
{
	const struct word_list *focus = &style->filter.focus, *ignore = &style->filter.ignore;

	filter->whole_ns += weight_ns;
	if (focus->words.count && matching_share(span, style, focus, true) < MIN_FOCUSED_SHARE)
		filter->unfocused_ns += weight_ns;
	else if (ignore->words.count &&
		 matching_share(span, style, ignore, false) > MAX_IGNORED_SHARE)
		filter->ignored_ns += weight_ns;
	else
		return true;
	return false;
}

char *span_filter__describe(const struct span_filter *filter, const struct stack_style *style)
{
	double whole = (double)filter->whole_ns;
	bool is_all = filter->whole_ns && filter->unfocused_ns == filter->whole_ns;
	OWNED_MEM char *focus = mem__printf(
		"%s by --focus%s", quantity__share((double)filter->unfocused_ns, whole).text,
		is_all ? " (it takes whole names; try '*NAME*')" : "");
	OWNED_MEM char *ignore = mem__printf(
		"%s by --ignore", quantity__share((double)filter->ignored_ns, whole).text);

	if (!style->filter.focus.words.count)
		return style->filter.ignore.words.count ? mem__strdup(ignore) : NULL;
	return style->filter.ignore.words.count ? mem__printf("%s, %s", focus, ignore)
						: mem__strdup(focus);
}
