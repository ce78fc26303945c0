#include "libtrace/use/checklist.h"

#include <math.h>

void checklist__done(struct checklist *list)
{
	VEC_FOR_EACH(&list->resources, resource) {
		VEC_DONE(&resource->figures);
		VEC_DONE(&resource->messages);
	}
	VEC_DONE(&list->resources);
	pool__done(&list->strings);
}

struct resource *checklist__add(struct checklist *list, const char *kind, const char *name)
{
	struct resource added = { .kind = kind,
				  .name = name ? pool__string(&list->strings, name) : NULL };

	VEC_PUSH(&list->resources, added);
	return &list->resources.items[list->resources.count - 1];
}

void resource__add(struct resource *resource, struct figure figure)
{
	if (!isnan(figure.value))
		figure.unknown = NULL;
	else if (!figure.unknown)
		figure.unknown = "no counter, or it was reset";
	VEC_PUSH(&resource->figures, figure);
}

bool figure__is_flagged(const struct figure *figure)
{
	return figure->flag_from > 0 && figure->value >= figure->flag_from;
}

bool resource__is_flagged(const struct resource *resource)
{
	VEC_FOR_EACH(&resource->figures, figure) {
		if (figure__is_flagged(figure))
			return true;
	}
	return false;
}

void top_users__offer(struct top_users *top, struct user user)
{
	if (!(user.value > 0))
		return;
	for (size_t i = 0; i < top->count; i++) {
		struct user held = top->users[i];

		if (user.value > held.value) {
			top->users[i] = user;
			user = held;
		}
	}
	if (top->count < MAX_USERS)
		top->users[top->count++] = user;
}
