/* Sends user space each name that a runtime's step has copied, once. */
#pragma once

#include "bpf/lib/stacks/walker.bpf.h"

#define SENT_NAMES 8192

DEFINE_MAP(names_sent, BPF_MAP_TYPE_ARRAY, u32, u64, SENT_NAMES, 0);

/* Returns the id of the name that the walker holds, or 0 if user space cannot be told of it. */
__noinline u64 name_send(u32 slot, u32 role, u32 file)
{
	struct walker *walker = WALKER_IF(stack_config.runtimes, slot);

	if (!walker)
		return 0;

	struct name_message *message = &walker->chain.message;

	message->tgid = walker->stack.tgid;
	message->tid = walker->stack.tid;

	u64 id = name_message__id(message, role, file,
				  hash_word(stack_config.seed, walker->code_generation));
	u64 *sent = array_at(&names_sent, id % SENT_NAMES);

	if (!sent || *sent == id)
		return id;
	message->head = (struct message_head){ MESSAGE_NAME, 0, id };
	/* What is left to user space must be read while the process lives. */
	return ring_send(message, sizeof(*message), message->name.code) ? *sent = id : 0;
}
