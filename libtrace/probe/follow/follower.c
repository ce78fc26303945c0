#include "libtrace/probe/follow/follower.h"

#include <bpf/bpf.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/session/ring.h"
#include "libtrace/probe/follow/families.h"
#include "libtrace/guard/remote.h"

#define MAX_PROCESSES 32768
#define RING_BYTES (256 << 10)
#define TICK_NS (20 * NSEC_PER_MSEC)
#define MAX_LOOK_PERIOD_NS (5 * NSEC_PER_SEC)
#define RETIRING_PERIOD_NS (500 * NSEC_PER_MSEC)
#define LISTING_PERIOD_NS (500 * NSEC_PER_MSEC)
#define ANY_FILES ((struct file_choice){ { -1, -1 } })

struct member {
	uint32_t tgid, family, mount_ns;
	uint64_t look_due_ns; /* for the files that it maps; 0 once they are known */
	uint64_t look_period_ns;
	bool is_unsure; /* it runs a program whose files we cannot guess */
	bool is_late, is_listed;
	enum semaphore_state semaphores; /* it has no probes until they are ready */
};

struct follower {
	struct attacher *attacher;
	struct follow_bpf bpf;
	struct families families;
	struct table members; /* by tgid */
	struct ring *ring;
	bool has_started;
	void (*on_gone)(void *context, uint32_t tgid);
	void *gone_context;
	struct follow_counts listed_at;
	uint64_t listing_due_ns, target_changes;
	uint64_t late, shadowed;
};

static bool is_over(const struct follower *follower)
{
	return families__are_closed(&follower->families);
}

static void count_as_late(struct follower *follower, struct member *member)
{
	if (!follower->has_started || member->is_late)
		return;
	log_debug("process %u is probed late", member->tgid);
	member->is_late = true;
	follower->late++;
}

static void found_family(struct follower *follower, struct member *member, struct file_choice files)
{
	struct families *families = &follower->families;
	uint32_t before = member->family, number = families__found(families, files);

	member->family = number;
	member->semaphores = families__semaphores(families, number, member->tgid, false);
	if (member->semaphores) {
		/* It may yet load the file, use it and end, all between two looks. */
		member->is_unsure = follower->has_started && member->look_period_ns < 4 * TICK_NS;
		member->look_due_ns =
			member->look_due_ns ?: clock__monotonic_ns() + member->look_period_ns;
		families__leave(families, before, true);
		return;
	}
	families__admit(families, number, member->tgid);
	/* It must not have the old ones too: two containers' files may be one beneath. */
	families__leave(families, before, true);
	families__pin(families, number, member->tgid);
	follower->shadowed +=
		families__semaphores(families, number, member->tgid, true) == SEMAPHORES_MISSED;
}

static void look_soon(struct member *member)
{
	member->look_period_ns = TICK_NS;
	member->look_due_ns = clock__monotonic_ns() + TICK_NS / 2;
}

/* Gives a process the tickets of those files, where -1 means that any will do. */
static void choose_files(struct follower *follower, struct member *member, struct file_choice files,
			 bool has_tickets)
{
	const struct family *family = families__find(&follower->families, member->family);

	has_tickets &= family && !member->semaphores;
	for (size_t i = 0; i < follower->families.source_count; i++) {
		int present = family ? family->files.of[i] : 0;

		if (files.of[i] < 0)
			files.of[i] = present;
		has_tickets &= files.of[i] == present;
	}
	if (has_tickets)
		return;
	found_family(follower, member, files);
	if (!member->semaphores)
		count_as_late(follower, member);
}

/* Fills in the files that the process maps, and plans another look if it lacks some. */
static void look(struct follower *follower, struct member *member, struct file_choice *files)
{
	OWNED_MEM struct remote *remote = MEM_NEW(struct remote);
	OWNED_PROCMAPS maps = {};
	bool is_complete = true;

	remote->tid = binary__live_thread(member->tgid);
	remote__read_maps(remote, &maps);
	for (size_t i = 0; i < follower->families.source_count; i++) {
		int index = probed_files__find_mapped(&follower->families.sources[i], member->tgid,
						      member->mount_ns, &maps);

		is_complete &= index >= 0;
		if (index >= 0)
			files->of[i] = index;
	}
	member->is_unsure &=
		!is_complete && (!maps.mappings.count || member->look_period_ns < 4 * TICK_NS);
	member->look_due_ns = is_complete ? 0 : clock__monotonic_ns() + member->look_period_ns;
	member->look_period_ns = MIN(2 * member->look_period_ns, MAX_LOOK_PERIOD_NS);
}

static struct file_choice guess(struct follower *follower, struct member *member)
{
	struct file_choice files = {};

	member->is_unsure = false;
	for (size_t i = 0; i < follower->families.source_count; i++) {
		files.of[i] = probed_files__guess(&follower->families.sources[i], member->mount_ns);
		member->is_unsure |= files.of[i] < 0;
	}
	look_soon(member);
	return files;
}

static void add_member(struct follower *follower, const struct follow_event *event, bool is_command)
{
	struct member *member = table__insert(&follower->members, &event->tgid, NULL);
	struct family *family = families__find(&follower->families, event->family);

	*member = (struct member){ .tgid = event->tgid, .mount_ns = event->mount_ns };
	if (family) {
		member->family = event->family;
		family->size++;
		look_soon(member);
		families__pin(&follower->families, member->family, member->tgid);
		return;
	}

	struct file_choice files = guess(follower, member);

	/* Until its exec the command has the tool's own mappings. */
	if (!is_command)
		look(follower, member, &files);
	member->is_unsure &= follower->has_started;
	choose_files(follower, member, files, false);
}

static void remove_member(struct follower *follower, struct member *member, bool lives_on)
{
	struct member gone = *member;

	if (gone.is_unsure)
		count_as_late(follower, &gone);
	else
		follower->shadowed += gone.semaphores == SEMAPHORES_SHADOWED;
	table__remove(&follower->members, &gone.tgid);
	probe_links__release(&follower->attacher->links, gone.tgid);
	families__unpin(&follower->families, gone.tgid);
	families__leave(&follower->families, gone.family, lives_on);
	if (follower->on_gone)
		follower->on_gone(follower->gone_context, gone.tgid);
}

static void dissolve_families(struct follower *follower)
{
	TABLE_FOR_EACH(&follower->members, i) {
		struct member *member = table__value(&follower->members, i);
		const struct family *family = families__find(&follower->families, member->family);

		if (family && family->must_dissolve && !is_over(follower))
			found_family(follower, member, family->files);
	}
}

static int on_event(void *context, const void *record, size_t size)
{
	struct follower *follower = context;
	const struct follow_event *event = record;
	struct member *member = table__find(&follower->members, &event->tgid);
	struct family *family = families__find(&follower->families, event->family);

	if (event->kind == FOLLOW_JOINED && !member) {
		add_member(follower, event, false);
	} else if (!member) {
		if (family && event->kind == FOLLOW_LEFT)
			family->must_dissolve = true;
	} else if (event->kind == FOLLOW_LEFT || event->kind == FOLLOW_EXITED) {
		remove_member(follower, member, event->kind == FOLLOW_LEFT);
	} else if (event->kind == FOLLOW_ROBBED) {
		choose_files(follower, member, ANY_FILES, false);
	} else if (event->kind == FOLLOW_EXECUTED) {
		member->mount_ns = event->mount_ns;
		/* Probes in place at an exec raise the wrong word if the file is loaded again. */
		if (!member->semaphores && probe_plan__has_shadows(follower->attacher->plan))
			member->semaphores = families__semaphores(
				&follower->families, member->family, member->tgid, true);
		choose_files(follower, member, guess(follower, member),
			     event->family || !follower->families.has_tickets);
	}
	return 0;
}

/* Brings the members up to date with the kernel's own list of tasks. */
static int list_members(struct follower *follower)
{
	OWNED_FILE FILE *list = iterator__open(follower->bpf.list);
	OWNED_VEC VEC(struct follow_event) threads = {};
	int result = list ? 1 : -errno;

	for (struct follow_event thread;
	     result > 0 && (result = iterator__read(list, &thread, sizeof(thread))) > 0;)
		VEC_PUSH(&threads, thread);
	if (result < 0)
		return log_errno(result, "cannot list the target's processes");
	for (size_t i = 0; i < threads.count && !is_over(follower); i++) {
		if (!follower->has_started)
			log_progress("attaching probes: %zu of %zu threads", i, threads.count);
		on_event(follower, &threads.items[i], sizeof(threads.items[i]));
		((struct member *)table__find(&follower->members, &threads.items[i].tgid))
			->is_listed = true;
	}
	log_progress_clear();
	for (size_t i = follower->members.count; i-- && !is_over(follower);) {
		struct member *member = table__value(&follower->members, i);

		if (member->is_listed) {
			member->is_listed = false;
			continue;
		}
		bpf_map_delete_elem(bpf_map__fd(follower->bpf.followed), &member->tgid);
		remove_member(follower, member, true);
	}
	return 0;
}

static int on_tick(void *context)
{
	struct follower *follower = context;
	struct follow_counts counts = *follower->bpf.counts;
	uint64_t now_ns = clock__monotonic_ns();
	int err = ring__drain(follower->ring);
	uint64_t changes = session__target_changes(follower->attacher->session);
	bool has_doubts = memcmp(&counts, &follower->listed_at, sizeof(counts)) != 0 &&
			  now_ns >= follower->listing_due_ns;

	if (!err && (has_doubts || changes != follower->target_changes)) {
		follower->target_changes = changes;
		follower->listed_at = counts;
		follower->listing_due_ns = now_ns + LISTING_PERIOD_NS;
		err = list_members(follower);
	}
	TABLE_FOR_EACH(&follower->members, i) {
		struct member *member = table__value(&follower->members, i);
		struct file_choice files = ANY_FILES;

		if (!member->look_due_ns || member->look_due_ns > now_ns || is_over(follower))
			continue;
		look(follower, member, &files);
		choose_files(follower, member, files, true);
	}
	dissolve_families(follower);
	return err;
}

/* The command is stopped, so whatever it is given now is in time. */
static bool probe_command_if_loaded(void *context)
{
	struct follower *follower = context;
	uint32_t tgid = session__command_tgid(follower->attacher->session);

	follower->has_started = false;
	ring__drain(follower->ring);

	struct member *member = table__find(&follower->members, &tgid);

	if (member && member->semaphores)
		choose_files(follower, member, ANY_FILES, false);
	follower->has_started = true;
	return !member || !member->semaphores;
}

static int add_command(struct follower *follower, uint32_t tgid)
{
	struct stat mount_ns = {};

	if (bpf_map_update_elem(bpf_map__fd(follower->bpf.followed), &tgid,
				&(struct follow_state){}, BPF_ANY))
		return log_errno(-errno, "cannot store the targets");
	stat("/proc/self/ns/mnt", &mount_ns);
	if (probe_plan__has_shadows(follower->attacher->plan))
		session__hold_command(follower->attacher->session, probe_command_if_loaded,
				      follower);
	add_member(follower, &(struct follow_event){ .tgid = tgid, .mount_ns = mount_ns.st_ino },
		   true);
	((struct member *)table__find(&follower->members, &tgid))->look_due_ns = 0;
	return 0;
}

/* Probes the processes that exist. */
static int on_attached(void *self)
{
	struct follower *follower = self;
	struct families *families = &follower->families;
	struct session *session = follower->attacher->session;
	uint32_t command = session__command_tgid(session);
	int err = families__start(families);

	if (!err)
		err = command ? add_command(follower, command) : list_members(follower);
	err = err ?: ring__drain(follower->ring);
	follower->has_started = true;
	follower->target_changes = session__target_changes(session);
	if (!err && families->failed)
		return log_error(families->first_err, "cannot probe the target's processes: %s%s",
				 strerror(-families->first_err),
				 families->first_err == -EMFILE ? "; raise ulimit -Hn" : "");
	session__every(session, TICK_NS, on_tick, follower);
	session__every(session, RETIRING_PERIOD_NS, families__retire_files, families);
	return err;
}

/* Says what was missed. */
static int on_stopped(void *self)
{
	struct follower *follower = self;
	int err = ring__drain(follower->ring);
	uint64_t dropped = follower->bpf.counts->dropped;

	if (follower->attacher->has_given_up)
		return err;
	TABLE_FOR_EACH(&follower->members, i) {
		const struct member *member = table__value(&follower->members, i);

		follower->shadowed +=
			member->semaphores == SEMAPHORES_SHADOWED && !member->is_unsure;
	}
	if (follower->shadowed)
		log_warn(
			"%" PRIu64
			" processes map the probe's semaphore twice, and the kernel would raise the wrong copy, so their calls are missing; " SEMAPHORES_REMEDY,
			follower->shadowed);
	if (follower->late)
		log_warn("%" PRIu64
			 " processes were probed late, as they joined the target or took "
			 "up another file; their first calls may be missing",
			 follower->late);
	if (follower->families.failed)
		log_warn("%" PRIu64
			 " processes could not be probed, so their calls are missing: %s",
			 follower->families.failed, strerror(-follower->families.first_err));
	if (dropped)
		log_warn("%" PRIu64 " changes to the target's processes came too fast to be "
			 "followed, so calls may be missing",
			 dropped);
	return err;
}

static void on_free(void *self)
{
	struct follower *follower = self;

	families__done(&follower->families);
	table__done(&follower->members);
	free(follower);
}

struct follower *follower__new(struct attacher *attacher, struct follow_bpf bpf)
{
	static const struct part part = { .attached = on_attached,
					  .stopped = on_stopped,
					  .free = on_free };
	const struct target_options *targets = &session__options(attacher->session)->targets;
	bool follows = probe_plan__follows(attacher->plan);
	bool has_arrivals = follows && !targets->command;

	bpf_program__set_autoload(bpf.on_fork, follows);
	bpf_program__set_autoload(bpf.on_exec, follows);
	bpf_program__set_autoload(bpf.on_exit, follows);
	bpf_program__set_autoload(bpf.on_list, follows);
	bpf_program__set_autoload(bpf.on_rename, has_arrivals && targets->comm);
	bpf_program__set_autoload(bpf.on_move, has_arrivals && targets__are_cgroups(targets));
	bpf_program__set_autoload(bpf.on_switch, false);
	bpf_map__set_max_entries(bpf.followed, follows ? MAX_PROCESSES : 1);
	bpf_map__set_max_entries(bpf.events, follows ? RING_BYTES : getpagesize());
	if (!follows)
		return NULL;

	struct follower *follower = MEM_NEW(struct follower);

	*follower =
		(struct follower){ attacher, bpf, .members = TABLE_OF(uint32_t, struct member) };
	follower->ring = ring__open(attacher->session, bpf.events, on_event, follower);
	families__init(&follower->families, attacher, bpf.followed);
	if (follower->families.has_tickets && follower->families.ticket_kind == TICKET_INHERITED) {
		bpf_program__set_autoload(bpf.on_switch, true);
		bpf_map__set_max_entries(bpf.held_tickets, MAX_PROCESSES);
	}
	return session__own(attacher->session, &part, follower);
}

bool follower__has_left(const struct follower *follower, uint32_t tgid)
{
	return follower && bpf_map_lookup_elem(bpf_map__fd(follower->bpf.followed), &tgid,
					       &(struct follow_state){});
}

void follower__on_gone(struct follower *follower, void (*on_gone)(void *context, uint32_t tgid),
		       void *context)
{
	if (!follower)
		return;
	follower->on_gone = on_gone;
	follower->gone_context = context;
}
