#include "libtrace/path/causes.h"

#include <string.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/profile/frame_copy.h"
#include "libtrace/profile/stack_fields.h"

#define MAX_SHARES 20000
#define MAX_POOL_BYTES (8 << 20)

static const char *keep_text(struct pool *pool, const char *text)
{
	return text ? pool__string(pool, text) : NULL;
}

static const void *keep_bytes(void *pool, const void *data, size_t size)
{
	return pool__intern(pool, data, size);
}

/* Without its place in the function, so that a function's calls share a cause. */
static const struct frame *keep_frame(struct pool *pool, const struct frame *frame)
{
	struct frame bare = *frame;

	bare.address = bare.offset = bare.file_offset = 0;
	return frame_copy__make(&bare, keep_bytes, pool);
}

/* Either may be NULL. */
static const struct stack *keep_stack(struct pool *pool, const struct frame *leaf,
				      const struct stack *stack)
{
	size_t size = sizeof(*stack) + (!!leaf + (stack ? stack->count : 0)) * sizeof(void *);
	OWNED_MEM struct stack *copy = mem__alloc(1, size);

	if (leaf)
		copy->frames[copy->count++] = keep_frame(pool, leaf);
	for (uint32_t i = 0; stack && i < stack->count; i++)
		copy->frames[copy->count++] = keep_frame(pool, stack->frames[i]);
	copy->truncated = stack && stack->truncated;
	return copy->count || copy->truncated ? pool__intern(pool, copy, size) : NULL;
}

static const struct stack *keep_once(struct pool *pool, struct table *kept,
				     const struct stack *stack)
{
	bool is_new;
	const struct stack **copy = table__insert(kept, &stack, &is_new);

	if (is_new)
		*copy = keep_stack(pool, NULL, stack);
	return *copy;
}

static struct share_key bare_key(struct causes *causes, const char *comm, enum piece_state state)
{
	const char *none = pool__string(&causes->pool, "");

	return (struct share_key){ pool__string(&causes->pool, comm), none, none, .state = state };
}

static const struct labels *keep_labels(struct pool *pool, const struct labels *labels)
{
	struct labels copy = {};

	if (labels)
		labels__extend(&copy, pool, labels);
	return copy.count ? pool__intern(pool, &copy, sizeof(copy)) : NULL;
}

/* The same key, in the pool of `causes`. `kept` has the stacks that are there already. */
static struct share_key keep_key(struct causes *causes, struct share_key key, struct table *kept)
{
	struct pool *pool = &causes->pool;

	key.comm = pool__string(pool, key.comm);
	key.other_comm = pool__string(pool, key.other_comm);
	key.peer = pool__string(pool, key.peer);
	key.labels = keep_labels(pool, key.labels);
	key.kernel = keep_once(pool, kept, key.kernel);
	key.user = keep_once(pool, kept, key.user);
	return key;
}

static struct share_key without_ids(struct share_key key)
{
	key.tid = key.tgid = key.other_tgid = 0;
	return key;
}

static struct share_key key_of(struct causes *causes, const struct span *span,
			       const struct piece *piece, struct table *kept)
{
	struct task_stacks task = span__task(span, piece);
	char peer[ENDPOINT_SIZE];
	struct share_key key = { .comm = task.comm,
				 .other_comm = piece->other_tgid && piece->other_comm
						       ? piece->other_comm
						       : "",
				 .peer = piece__peer(piece, peer) ?: "",
				 .labels = &span->labels,
				 .kernel = task.kernel,
				 .user = task.user,
				 .tgid = task.tgid,
				 .tid = task.tid,
				 .other_tgid = piece->other_tgid,
				 .state = piece->state };
	char *port = piece->peer ? strrchr(peer, ':') : NULL;

	if (port && causes->omits_client_ports && piece->peer->call.is_accepted)
		*port = '\0';
	return keep_key(causes, causes->omits_ids ? without_ids(key) : key, kept);
}

/* Whether it has reached one part in `parts` of its limits. */
static bool has_filled(const struct causes *causes, size_t parts)
{
	return causes->shares.count >= MAX_SHARES / parts ||
	       causes->pool.bytes >= MAX_POOL_BYTES / parts;
}

static int heaviest_first(const void *a, const void *b)
{
	return COMPARE(((const struct share *)b)->ns, ((const struct share *)a)->ns);
}

/* A long run meets more threads and stacks than are worth keeping apart. This frees half. */
static void make_room(struct causes *causes)
{
	struct table merged = TABLE_OF(struct share_key, struct share);
	struct table kept = TABLE_OF(const struct stack *, const struct stack *);
	struct causes old = *causes;

	TABLE_FOR_EACH(&old.shares, i) {
		const struct share_key *whole = table__key(&old.shares, i);
		struct share_key key = without_ids(*whole);

		share__add(table__insert(&merged, &key, NULL), table__value(&old.shares, i));
	}
	table__sort(&merged, heaviest_first);
	*causes = CAUSES_EMPTY;
	causes->omits_client_ports = old.omits_client_ports;
	causes->omits_ids = true;
	TABLE_FOR_EACH(&merged, i) {
		struct share_key key = *(const struct share_key *)table__key(&merged, i);
		struct share *share = table__value(&merged, i);
		bool is_lost = has_filled(causes, 2);

		key = is_lost ? bare_key(causes, "[lost]", key.state)
			      : keep_key(causes, key, &kept);
		share->chain = is_lost ? NULL : keep_text(&causes->pool, share->chain);
		share__add(table__insert(&causes->shares, &key, NULL), share);
	}
	table__done(&kept);
	table__done(&merged);
	causes__done(&old);
}

void causes__add(struct causes *causes, const struct span *span, uint64_t weight_ns)
{
	struct table kept = TABLE_OF(const struct stack *, const struct stack *);
	double scale = (double)weight_ns / (double)MAX(trigger__ns(&span->trigger), 1);

	VEC_FOR_EACH(&span->path.pieces, piece) {
		if (has_filled(causes, 1)) {
			make_room(causes);
			table__done(&kept);
		}

		struct share_key key = key_of(causes, span, piece, &kept);
		struct share *share = table__insert(&causes->shares, &key, NULL);
		uint64_t ns = (uint64_t)((double)piece__ns(piece) * scale);
		struct share more = { .ns = ns,
				      .queued_ns = piece->is_queued ? ns : 0,
				      .doubted_ns = piece->doubts ? ns : 0,
				      .doubts = piece->doubts };

		if (ns >= share->longest_ns) {
			OWNED_MEM char *chain = span__describe_chain(span, piece);

			more.longest_ns = ns;
			more.chain = pool__string(&causes->pool, chain);
		}
		share__add(share, &more);
	}
	table__done(&kept);
}

void causes__add_lost(struct causes *causes, uint64_t ns)
{
	struct share_key key = bare_key(causes, "[lost]", PIECE_UNKNOWN);

	if (ns)
		share__add(table__insert(&causes->shares, &key, NULL), &(struct share){ .ns = ns });
}

void causes__done(struct causes *causes)
{
	pool__done(&causes->pool);
	table__done(&causes->shares);
}

void causes__fill_profile(struct causes *causes, struct stack_profile *profile)
{
	size_t count = causes->shares.count;
	struct sample *samples =
		mem__alloc(count + 1, sizeof(*samples) + sizeof(struct task_stacks));
	struct task_stacks *tasks = (void *)(samples + count);

	TABLE_FOR_EACH(&causes->shares, i) {
		const struct share_key *key = table__key(&causes->shares, i);
		const struct share *share = table__value(&causes->shares, i);
		const char *other = key->state == PIECE_RUNNABLE ? key->other_comm : "";
		OWNED_MEM char *state = mem__printf("[%s%s%s]", piece_state__name(key->state),
						    *other ? " behind " : "", other);
		struct frame leaf = { .name = state, .kind = FRAME_MARKER };

		tasks[i] = (struct task_stacks){ key->comm, key->tgid, key->tid,
						 keep_stack(&causes->pool, &leaf, key->kernel),
						 key->user };
		samples[i] =
			(struct sample){ key->labels, share->ns, .hops = 1, .tasks = &tasks[i] };
		profile->truncated += task_stacks__is_truncated(&tasks[i]) ? share->ns : 0;
		profile->lost += task_stacks__is_marker(&tasks[i]) ? share->ns : 0;
	}
	profile->samples = samples;
	profile->count = count;
}
