/* Names that a step has copied out of a process, by the ids that stacks know them by. */
#include "libtrace/base/hash.h"
#include "libtrace/guard/guard.h"
#include "libtrace/runtime/runtimes_internal.h"

struct finish_job {
	const struct runtime *ops;
	struct peek peek;
	struct runtime_file file;
	struct runtime_name name;
};

static void finish(void *data)
{
	struct finish_job *job = data;

	job->ops->finish_name(&job->peek, &job->file, &job->name);
}

static uint64_t resolve(struct runtimes *runtimes, const struct known_runtime *runtime,
			const struct name_message *message)
{
	struct finish_job job = { runtime->ops,
				  { .tgid = message->tgid, .tid = message->tid },
				  runtime->build.file,
				  message->name };
	bool is_compiled = word__role(message->head.id) == ROLE_COMPILED;
	char text[RUNTIME_TEXT_BYTES];

	if (job.name.code && job.ops->finish_name)
		guard__call(message->tgid, finish, &job, sizeof(job));
	if (!runtime->ops->format_name(&job.name, text))
		return 0;
	return runtimes__intern(
		runtimes,
		(struct frame_identity){ .name = text,
					 .line = job.name.line,
					 .file = job.file.number,
					 .kind = is_compiled ? FRAME_JIT : FRAME_INTERPRETED });
}

void runtimes__take_name(struct runtimes *runtimes, const struct name_message *message)
{
	const struct known_runtime *runtime =
		runtimes__by_number(runtimes, word__runtime_file(message->head.id));
	bool is_new;
	struct copied_name *copied =
		table__insert(&runtimes->copied_names, &message->head.id, &is_new);

	copied->round = runtimes->round;
	if (is_new && runtime && runtime->ops->format_name)
		copied->word = resolve(runtimes, runtime, message);
}

uint64_t runtimes__keep_name(struct runtimes *runtimes, const struct peek *source,
			     enum runtime_role role, uint32_t file, const struct runtime_name *name)
{
	struct name_message message = { .tgid = source->tgid, .tid = source->tid, .name = *name };

	message.head.id = name_message__id(&message, role, file, hash__bytes("", 0));
	runtimes__take_name(runtimes, &message);
	return message.head.id;
}
