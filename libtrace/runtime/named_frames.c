/* The runtimes' frames, each kept once, and only while it is in use. */
#include <errno.h>
#include <unistd.h>

#include "libtrace/base/mem.h"
#include "libtrace/runtime/name_text.h"
#include "libtrace/runtime/runtimes_internal.h"

void named_frames__done(struct named_frames *frames)
{
	table__done(&frames->by_identity);
	pool__done(&frames->strings);
}

static void add_line(struct named_frames *frames, struct frame *frame, uint32_t line)
{
	OWNED_MEM char *function = mem__strdup(frame->name);
	const char *source = name_text__split(function);

	if (!source)
		return;
	frame->name = pool__string(&frames->strings, function);
	frame->file = pool__string(&frames->strings, source);
	frame->line = line;
}

static uint64_t add_frame(struct named_frames *frames, struct frame_identity identity, bool is_java)
{
	identity.name = pool__string(&frames->strings, identity.name);

	struct named_frame *named = table__insert(&frames->by_identity, &identity, NULL);

	if (named->word)
		return named->word;
	named->frame = (struct frame){ .name = identity.name,
				       .kind = identity.kind,
				       .inlined = identity.inlined,
				       .unnamed = identity.unnamed,
				       .java = is_java };
	if (identity.line)
		add_line(frames, &named->frame, identity.line);
	return named->word =
		       (uint64_t)WORD_RESOLVED << WORD_KIND_SHIFT | (frames->by_identity.count - 1);
}

static const struct frame *frame_of(const struct named_frames *frames, uint64_t word)
{
	const struct named_frame *named =
		table__value(&frames->by_identity, word & WORD_PAYLOAD_MASK);

	return &named->frame;
}

uint64_t runtimes__intern(struct runtimes *runtimes, struct frame_identity identity)
{
	const struct known_runtime *runtime = runtimes__by_number(runtimes, identity.file);

	return add_frame(&runtimes->frames, identity,
			 runtime && runtime->ops->is_java && !identity.unnamed);
}

const struct frame *runtimes__frame(const struct runtimes *runtimes, uint64_t word)
{
	return frame_of(&runtimes->frames, word);
}

void runtimes__begin_round(struct runtimes *runtimes)
{
	runtimes->round++;
}

uint64_t runtimes__carry(struct runtimes *runtimes, uint64_t word)
{
	const struct named_frames *old = &runtimes->old_frames;
	const struct frame_identity *identity =
		table__key(&old->by_identity, word & WORD_PAYLOAD_MASK);

	return add_frame(&runtimes->frames, *identity, frame_of(old, word)->java);
}

static void carry_copied_names(struct runtimes *runtimes)
{
	struct table old = runtimes->copied_names;

	runtimes->copied_names = TABLE_OF(uint64_t, struct copied_name);
	TABLE_FOR_EACH(&old, index) {
		struct copied_name name = *(struct copied_name *)table__value(&old, index);

		if (name.round != runtimes->round)
			continue;
		name.word = name.word ? runtimes__carry(runtimes, name.word) : 0;
		*(struct copied_name *)table__insert(&runtimes->copied_names,
						     table__key(&old, index), NULL) = name;
	}
	table__done(&old);
}

/* One that has just gone may have stacks on their way, so it stays for one more round. */
static void carry_processes(struct runtimes *runtimes)
{
	for (size_t index = runtimes->processes.count; index--;) {
		const struct runtime_process_key *key = table__key(&runtimes->processes, index);
		struct known_process *process = table__value(&runtimes->processes, index);

		if (process->is_gone) {
			runtimes__release_process(runtimes, index);
			continue;
		}
		process->is_gone = getpgid((pid_t)key->tgid) < 0 && errno == ESRCH;
		if (!process->is_in_use)
			runtimes__forget_names(runtimes, process);
		process->is_in_use = false;
		VEC_FOR_EACH(&process->words, word)
			*word = runtimes__carry(runtimes, *word);
	}
}

void runtimes__begin_eviction(struct runtimes *runtimes)
{
	runtimes->old_frames = runtimes->frames;
	runtimes->frames = NAMED_FRAMES;
	carry_copied_names(runtimes);
	carry_processes(runtimes);
	VEC_FOR_EACH(&runtimes->known, runtime) {
		if (runtime->failure)
			runtime->failure =
				pool__string(&runtimes->frames.strings, runtime->failure);
	}
}

void runtimes__end_eviction(struct runtimes *runtimes)
{
	named_frames__done(&runtimes->old_frames);
}
