#include "libtrace/tasks/go_hint.h"

#include "libtrace/base/clock.h"
#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/guard/file_proxy.h"
#include "libtrace/guard/remote.h"
#include "libtrace/sym/target_files.h"
#include "libtrace/target/descendants.h"
#include "libtrace/tasks/go/layout.h"

#define LOOK_PERIOD_NS (50 * NSEC_PER_MSEC)
#define MAX_PROCESSES 32

struct go_hint {
	struct session *session;
	uint64_t ticks;
	uint32_t go_id; /* of the first that was found, or 0 */
};

/* The program itself is the first file of code that a process maps. */
static bool runs_go(struct target_files *files, uint32_t id)
{
	struct remote remote = { .tid = id };
	OWNED_PROCMAPS maps = {};
	struct file_identity identity;
	char release[GO_RELEASE_BYTES];

	if (!remote__read_maps(&remote, &maps) || !maps.mappings.count)
		return false;

	const struct procmap *map = maps.mappings.items;
	struct mapped_file file = { .tgid = id,
				    .tid = id,
				    .start = map->start,
				    .end = map->end,
				    .device = map->device,
				    .inode = map->inode,
				    .path = map->path };
	struct elf_file *elf = target_files__open_mapped(files, &file, &identity);

	return elf && go_layout__read_release(elf, release);
}

static struct table list_ids(const struct session *session)
{
	const struct target_options *targets = &session__options(session)->targets;
	const struct id_list *named = targets->tids.ids.count ? &targets->tids : &targets->tgids;
	uint32_t command = session__command_tgid(session);
	struct table ids = TABLE_OF(uint32_t, bool);

	if (command)
		return descendants__list(&(struct id_list){ { &command, 1, 1 } });
	if (targets->children)
		return descendants__list(named);
	if (!named->ids.count)
		return targets__list_processes(targets);
	VEC_FOR_EACH(&named->ids, id)
		table__insert(&ids, id, NULL);
	return ids;
}

static int look(void *context)
{
	struct go_hint *hint = context;
	struct target_files *files = target_files__new();
	struct table ids = list_ids(hint->session);

	for (size_t i = 0; i < MIN(ids.count, MAX_PROCESSES) && !hint->go_id; i++) {
		uint32_t id = *(const uint32_t *)table__key(&ids, i);

		hint->go_id = runs_go(files, id) ? id : 0;
	}
	table__done(&ids);
	target_files__free(files);
	return 0;
}

/* A command takes a while to become its program, so it is looked at less and less often. */
static int on_tick(void *context)
{
	struct go_hint *hint = context;

	hint->ticks++;
	return hint->go_id || hint->ticks & (hint->ticks - 1) ? 0 : look(hint);
}

static int on_attached(void *context)
{
	struct go_hint *hint = context;

	if (!session__command_tgid(hint->session))
		return look(hint);
	session__every(hint->session, LOOK_PERIOD_NS, on_tick, hint);
	return 0;
}

static int on_report(void *context)
{
	static const char why[] = "a goroutine that waits holds no thread, so its wait is not here";
	const struct go_hint *hint = context;
	const struct target_options *targets = &session__options(hint->session)->targets;

	if (!hint->go_id || !session__is_last_report(hint->session))
		return 0;
	if (targets->command)
		log_note("the command runs Go: %s; see taskwait -- COMMAND", why);
	else
		log_note("the target runs Go: %s; see taskwait %s %u 10", why,
			 targets->tids.ids.count ? "-t" : "-p", hint->go_id);
	return 0;
}

void go_hint__new(struct session *session)
{
	static const struct part part = { .attached = on_attached,
					  .report = on_report,
					  .free = free };

	if (!log_is_terminal() || !targets__are_named(&session__options(session)->targets))
		return;
	file_proxy__start();
	session__own(session, &part,
		     mem__copy(&(struct go_hint){ .session = session }, sizeof(struct go_hint)));
}
