#include "libtrace/tasks/asyncio/task_lists.h"

#include <errno.h>

#define WORD sizeof(uint64_t)
#define MAX_STEPS 65536

struct search {
	struct task_lists *lists;
	struct peek *peek;
	const struct asyncio_layout *layout;
	size_t steps;
};

static void add_unless_empty(struct search *search, uint64_t head)
{
	if (peek__number(search->peek, head, WORD) != head)
		VEC_PUSH(search->lists, head);
}

/*
 * A thread may end while we stand on it, and its freed memory may lead anywhere. So its link
 * counts only if the link to it still holds afterwards. If not, we go back and try again.
 */
static void add_threads(struct search *search, uint64_t first_link)
{
	const struct asyncio_layout *layout = search->layout;
	uint32_t next = layout->python.thread_next;
	VEC(uint64_t) path = {}; /* of threads */
	uint64_t thread = peek__number(search->peek, first_link, WORD);

	while (thread && !search->peek->err && ++search->steps < MAX_STEPS) {
		uint64_t link = path.count ? path.items[path.count - 1] + next : first_link;
		uint64_t following = peek__number(search->peek, thread + next, WORD);

		if (peek__number(search->peek, link, WORD) == thread) {
			VEC_PUSH(&path, thread);
			thread = following;
		} else {
			thread = path.count ? path.items[--path.count]
					    : peek__number(search->peek, first_link, WORD);
		}
	}
	VEC_FOR_EACH(&path, each)
		add_unless_empty(search, *each + layout->thread_tasks);
	VEC_DONE(&path);
}

int task_lists__find(struct task_lists *lists, struct peek *peek,
		     const struct asyncio_layout *layout, uint64_t runtime)
{
	struct search search = { lists, peek, layout, 0 };
	uint64_t interpreter;

	if (!peek__read(peek, runtime + layout->python.runtime_interpreters, &interpreter, WORD))
		return peek->err ?: -EBADMSG;
	while (interpreter && ++search.steps < MAX_STEPS) {
		add_unless_empty(&search, interpreter + layout->interpreter_tasks);
		add_threads(&search, interpreter + layout->python.interpreter_threads);
		interpreter =
			peek__number(peek, interpreter + layout->python.interpreter_next, WORD);
	}
	return peek->err ?: search.steps < MAX_STEPS ? 0 : -EBADMSG;
}
