#include "libtrace/probe/follow/follower.h"

#include <bpf/bpf.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/kern/features.h"
#include "libtrace/kern/iterator.h"
#include "libtrace/kern/object.h"
#include "libtrace/session/ring.h"
#include "libtrace/sys/signals.h"
#include "libtrace/probe/follow/probed_files.h"
#include "libtrace/probe/points/semaphores.h"
#include "libtrace/probe/attach/uprobe_events.h"
#include "libtrace/guard/remote.h"

#define MAX_PROCESSES 32768
#define RING_BYTES (256 << 10)
#define TICK_NS (20 * NSEC_PER_MSEC)
#define MAX_LOOK_PERIOD_NS (5 * NSEC_PER_SEC)
#define RETIRING_PERIOD_NS (500 * NSEC_PER_MSEC)
#define LISTING_PERIOD_NS (500 * NSEC_PER_MSEC)
/* A start, and an end of another name. */
#define MAX_SOURCES 2
/* Above those of the families. */
#define FIRST_PIN_OWNER (2 * LINKS_FIRST_FREE_OWNER)

/* An index in each source's files. */
struct file_choice {
	int of[MAX_SOURCES];
};

/* Tickets that were opened together, and whoever has inherited them. */
struct family {
	struct file_choice files;
	size_t size;
	/* One copy cannot be taken back, so those who stay get new tickets, and these are closed.
	 */
	bool must_dissolve;
};

struct member {
	uint32_t tgid, family, mount_ns;
	uint64_t look_due_ns,
		look_period_ns; /* for the files that it maps; 0 once they are known */
	bool is_unsure;		/* it runs a program whose files we cannot guess */
	bool is_late, is_listed;
	enum semaphore_state semaphores; /* it has no probes until they are ready */
};

struct follower {
	struct session *session;
	struct probe_links *links;
	const struct bpf_object *object;
	struct probed_files sources[MAX_SOURCES];
	size_t source_count;
	bool has_tickets, has_started;
	enum ticket_kind ticket_kind;
	struct ring *ring;
	void (*on_gone)(void *context, uint32_t tgid);
	void *gone_context;

	struct table members;  /* by tgid */
	struct table families; /* by number */
	uint32_t last_family;
	struct follow_counts listed_at;
	uint64_t listing_due_ns;
	uint64_t late, failed, shadowed;
	int first_err;
};

static bool is_over(const struct follower *follower)
{
	return follower->links->is_detached || signals__received();
}

static struct family *family_of(const struct follower *follower, uint32_t number)
{
	return table__find(&follower->families, &number);
}

static void count_as_late(struct follower *follower, struct member *member)
{
	if (!follower->has_started || member->is_late)
		return;
	log_debug("process %u is probed late", member->tgid);
	member->is_late = true;
	follower->late++;
}

static void leave_family(struct follower *follower, uint32_t number, bool keeps_tickets)
{
	struct family *family = family_of(follower, number);

	if (!family)
		return;
	family->must_dissolve |= keeps_tickets;
	if (--family->size)
		return;
	table__remove(&follower->families, &number);
	probe_links__release(follower->links, LINKS_FIRST_FREE_OWNER + number);
}

/* Without tickets, each process needs links of its own. */
static int admit(struct follower *follower, const struct file_choice *choice, uint32_t tid,
		 enum ticket_kind kind, uint64_t owner)
{
	int err = is_over(follower) ? -ECANCELED : 0;

	for (size_t i = follower->source_count; i-- && !err;) {
		struct probed_files *source = &follower->sources[i];
		struct probed_file *file = &source->all.items[choice->of[i]];
		struct attach_request request = { file->binary, NULL, tid, owner,
						  file->was_attached };

		if (!follower->has_tickets && file->binary)
			err = probe_links__attach_file(follower->links, source->plan,
						       follower->object, &request);
		file->was_attached = true;
		VEC_FOR_EACH(&file->events, event)
			err = err
				      ?: probe_links__keep(
						 follower->links, owner,
						 uprobe_event__open_ticket(event->id, tid, kind));
	}
	return err;
}

static void note_failure(struct follower *follower, int err)
{
	if (err && err != -ESRCH && err != -ECANCELED && !follower->failed++)
		follower->first_err = err;
}

/*
 * Before Linux 6.12 the scheduler swaps inherited tickets between related tasks, and one that exits
 * takes another's with it. A ticket that is not inherited stays, and ends that for its children.
 */
static void pin(struct follower *follower, const struct member *member)
{
	const struct family *family = family_of(follower, member->family);

	if (!follower->has_tickets)
		return;
	probe_links__release(follower->links, FIRST_PIN_OWNER + member->tgid);

	int err = admit(follower, &family->files, member->tgid, TICKET_OWN,
			FIRST_PIN_OWNER + member->tgid);
	struct follow_state state = { member->family, !err };

	bpf_map_update_elem(object__map_fd(follower->object, "followed"), &member->tgid, &state,
			    BPF_EXIST);
}

static int admit_threads(struct follower *follower, uint32_t tgid, const struct file_choice *files,
			 uint64_t owner)
{
	struct table admitted = TABLE_OF(uint32_t, bool);
	int err = 0;

	/* A thread that starts meanwhile may have a parent that has no ticket yet. */
	for (int pass = 0; pass < 2; pass++) {
		OWNED_VEC struct id_list threads = binary__list_threads(tgid);
		bool is_new;

		VEC_FOR_EACH(&threads.ids, tid) {
			table__insert(&admitted, tid, &is_new);
			if (is_new && (!err || err == -ESRCH))
				err = admit(follower, files, *tid, follower->ticket_kind, owner);
		}
	}
	table__done(&admitted);
	return err;
}

static enum semaphore_state semaphores_of(const struct follower *follower, uint32_t tgid,
					  const struct file_choice *files, bool is_probed)
{
	enum semaphore_state state = SEMAPHORES_READY;

	for (size_t i = 0; !state && i < follower->source_count; i++) {
		const struct probed_files *source = &follower->sources[i];

		state = semaphores__state(source->points, source->all.items[files->of[i]].binary,
					  tgid, is_probed);
	}
	return state;
}

static void found_family(struct follower *follower, struct member *member, struct file_choice files)
{
	uint32_t before = member->family, number = ++follower->last_family;
	uint64_t owner = LINKS_FIRST_FREE_OWNER + number;

	*(struct family *)table__insert(&follower->families, &number, NULL) =
		(struct family){ files, .size = 1 };
	member->family = number;
	member->semaphores = semaphores_of(follower, member->tgid, &files, false);
	if (member->semaphores) {
		/* It may yet load the file, use it and end, all between two looks. */
		member->is_unsure = follower->has_started && member->look_period_ns < 4 * TICK_NS;
		member->look_due_ns =
			member->look_due_ns ?: clock__monotonic_ns() + member->look_period_ns;
		leave_family(follower, before, true);
		return;
	}
	note_failure(follower, follower->has_tickets
				       ? admit_threads(follower, member->tgid, &files, owner)
				       : admit(follower, &files, member->tgid, TICKET_OWN, owner));
	/* It must not have the old ones too: two containers' files may be one beneath. */
	leave_family(follower, before, true);
	pin(follower, member);
	follower->shadowed +=
		semaphores_of(follower, member->tgid, &files, true) == SEMAPHORES_MISSED;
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
	const struct family *family = family_of(follower, member->family);

	has_tickets &= family && !member->semaphores;
	for (size_t i = 0; i < follower->source_count; i++) {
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
	for (size_t i = 0; i < follower->source_count; i++) {
		int index = probed_files__find_mapped(&follower->sources[i], member->tgid,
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
	for (size_t i = 0; i < follower->source_count; i++) {
		files.of[i] = probed_files__guess(&follower->sources[i], member->mount_ns);
		member->is_unsure |= files.of[i] < 0;
	}
	look_soon(member);
	return files;
}

static void add_member(struct follower *follower, const struct follow_event *event, bool is_command)
{
	struct member *member = table__insert(&follower->members, &event->tgid, NULL);
	struct family *family = family_of(follower, event->family);

	*member = (struct member){ .tgid = event->tgid, .mount_ns = event->mount_ns };
	if (family) {
		member->family = event->family;
		family->size++;
		look_soon(member);
		pin(follower, member);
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
	probe_links__release(follower->links, gone.tgid);
	probe_links__release(follower->links, FIRST_PIN_OWNER + gone.tgid);
	leave_family(follower, gone.family, lives_on);
	if (follower->on_gone)
		follower->on_gone(follower->gone_context, gone.tgid);
}

static void dissolve_families(struct follower *follower)
{
	TABLE_FOR_EACH(&follower->members, i) {
		struct member *member = table__value(&follower->members, i);
		const struct family *family = family_of(follower, member->family);

		if (family && family->must_dissolve && !is_over(follower))
			found_family(follower, member, family->files);
	}
}

/* Probes that were in place at an exec raise the wrong word if the file is loaded again. */
static void recheck_semaphores(struct follower *follower, struct member *member)
{
	const struct family *family = family_of(follower, member->family);

	if (!family || member->semaphores || !probe_plan__has_shadows(follower->sources->plan))
		return;
	member->semaphores = semaphores_of(follower, member->tgid, &family->files, true);
}

static int on_event(void *context, const void *record, size_t size)
{
	struct follower *follower = context;
	const struct follow_event *event = record;
	struct member *member = table__find(&follower->members, &event->tgid);
	struct family *family = family_of(follower, event->family);

	if (event->kind == FOLLOW_JOINED && !member) {
		add_member(follower, event, false);
	} else if (!member) {
		if (family && event->kind == FOLLOW_LEFT)
			family->must_dissolve = true;
	} else if (event->kind == FOLLOW_LEFT || event->kind == FOLLOW_EXITED) {
		remove_member(follower, member, event->kind == FOLLOW_LEFT);
	} else if (event->kind == FOLLOW_ROBBED) {
		choose_files(follower, member, (struct file_choice){ { -1, -1 } }, false);
	} else if (event->kind == FOLLOW_EXECUTED) {
		member->mount_ns = event->mount_ns;
		recheck_semaphores(follower, member);
		choose_files(follower, member, guess(follower, member),
			     event->family || !follower->has_tickets);
	}
	return 0;
}

/* Brings the members up to date with the kernel's own list of tasks. */
static int list_members(struct follower *follower)
{
	OWNED_FILE FILE *list = iterator__open(follower->object, "follow_list");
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
		bpf_map_delete_elem(object__map_fd(follower->object, "followed"), &member->tgid);
		remove_member(follower, member, true);
	}
	return 0;
}

static struct follow_counts read_counts(const struct follower *follower)
{
	return *OBJECT_GLOBAL(follower->object, struct follow_counts, "follow_counts");
}

static int on_tick(void *context)
{
	struct follower *follower = context;
	struct follow_counts counts = read_counts(follower);
	uint64_t now_ns = clock__monotonic_ns();
	int err = ring__drain(follower->ring);

	if (!err && memcmp(&counts, &follower->listed_at, sizeof(counts)) != 0 &&
	    now_ns >= follower->listing_due_ns) {
		follower->listed_at = counts;
		follower->listing_due_ns = now_ns + LISTING_PERIOD_NS;
		err = list_members(follower);
	}
	TABLE_FOR_EACH(&follower->members, i) {
		struct member *member = table__value(&follower->members, i);
		struct file_choice files = { { -1, -1 } };

		if (!member->look_due_ns || member->look_due_ns > now_ns || is_over(follower))
			continue;
		look(follower, member, &files);
		choose_files(follower, member, files, true);
	}
	dissolve_families(follower);
	return err;
}

static int retire_files(void *context)
{
	struct follower *follower = context;

	for (size_t i = 0; i < follower->source_count && !is_over(follower); i++) {
		struct probed_files *source = &follower->sources[i];

		TABLE_FOR_EACH(&follower->families, j) {
			const struct family *family = table__value(&follower->families, j);

			source->all.items[family->files.of[i]].is_wanted = true;
		}
		probed_files__retire(source);
	}
	return 0;
}

/* The command is stopped, so whatever it is given now is in time. */
static bool probe_command_if_loaded(void *context)
{
	struct follower *follower = context;
	uint32_t tgid = session__command_tgid(follower->session);
	struct file_choice files = { { -1, -1 } };

	follower->has_started = false;
	ring__drain(follower->ring);

	struct member *member = table__find(&follower->members, &tgid);

	if (member && member->semaphores)
		choose_files(follower, member, files, false);
	follower->has_started = true;
	return !member || !member->semaphores;
}

static int add_command(struct follower *follower, uint32_t tgid)
{
	struct stat mount_ns = {};

	if (bpf_map_update_elem(object__map_fd(follower->object, "followed"), &tgid,
				&(struct follow_state){}, BPF_ANY))
		return log_errno(-errno, "cannot store the targets");
	stat("/proc/self/ns/mnt", &mount_ns);
	if (probe_plan__has_shadows(follower->sources->plan))
		session__hold_command(follower->session, probe_command_if_loaded, follower);
	add_member(follower, &(struct follow_event){ .tgid = tgid, .mount_ns = mount_ns.st_ino },
		   true);
	((struct member *)table__find(&follower->members, &tgid))->look_due_ns = 0;
	return 0;
}

int follower__start(struct follower *follower)
{
	int err = 0;

	if (!follower)
		return 0;
	for (size_t i = follower->source_count; i-- && !err;)
		err = probed_files__start(&follower->sources[i]);
	if (err)
		return err;

	struct session *session = follower->session;
	uint32_t command = session__command_tgid(session);

	follower->ring = ring__new(session, object__map_fd(follower->object, "follow_events"),
				   on_event, follower);
	if (!follower->ring)
		return -errno;
	err = command ? add_command(follower, command) : list_members(follower);
	err = err ?: ring__drain(follower->ring);
	follower->has_started = true;
	if (!err && follower->failed)
		return log_error(follower->first_err, "cannot probe the target's processes: %s%s",
				 strerror(-follower->first_err),
				 follower->first_err == -EMFILE ? "; raise ulimit -Hn" : "");
	return err ?: session__every(session, TICK_NS, on_tick, follower) ?: session__every(session, RETIRING_PERIOD_NS, retire_files, follower);
}

int follower__finish(struct follower *follower)
{
	if (!follower || !follower->ring)
		return 0;

	int err = ring__drain(follower->ring);
	uint64_t dropped = read_counts(follower).dropped;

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
	if (follower->failed)
		log_warn("%" PRIu64
			 " processes could not be probed, so their calls are missing: %s",
			 follower->failed, strerror(-follower->first_err));
	if (dropped)
		log_warn("%" PRIu64 " changes to the target's processes came too fast to be "
			 "followed, so calls may be missing",
			 dropped);
	return err;
}

static void configure(const struct target_options *targets, const struct bpf_object *object,
		      bool follows)
{
	static const char *const programs[] = { "follow_on_fork", "follow_on_exec",
						"follow_on_exit", "follow_list" };
	bool has_arrivals = follows && !targets->command;

	for (size_t i = 0; i < ARRAY_SIZE(programs); i++)
		object__enable_program(object, programs[i], follows);
	object__enable_program(object, "follow_on_rename", has_arrivals && targets->comm);
	object__enable_program(object, "follow_on_move", has_arrivals && targets->cgroup);
	object__enable_program(object, "follow_on_switch", false);
	object__resize_map(object, "followed", follows ? MAX_PROCESSES : 1);
	object__resize_map(object, "follow_events", follows ? RING_BYTES : getpagesize());
}

struct follower *follower__new(struct session *session, struct probe_plan *plan,
			       struct probe_links *links, const struct bpf_object *object)
{
	struct probe_points *sources[] = { plan->points, plan->until_points };

	configure(&session__options(session)->targets, object, probe_plan__follows(plan));
	if (!probe_plan__follows(plan))
		return NULL;

	struct follower *follower = MEM_NEW(struct follower);
	bool can_anchor = features__has_field("perf_event_context", "nr_no_switch_fast");

	*follower =
		(struct follower){ .session = session,
				   .links = links,
				   .object = object,
				   .has_tickets = probe_plan__has_tickets(plan),
				   .ticket_kind = can_anchor ? TICKET_ANCHORED : TICKET_INHERITED,
				   .members = TABLE_OF(uint32_t, struct member),
				   .families = TABLE_OF(uint32_t, struct family) };
	if (follower->has_tickets && !can_anchor) {
		object__enable_program(object, "follow_on_switch", true);
		object__resize_map(object, "held_tickets", MAX_PROCESSES);
	}
	for (size_t i = 0; i < ARRAY_SIZE(sources); i++) {
		if (sources[i] && sources[i]->follows)
			follower->sources[follower->source_count++] = (struct probed_files){
				.plan = plan, .points = sources[i], .links = links, .object = object
			};
	}
	return follower;
}

void follower__on_gone(struct follower *follower, void (*on_gone)(void *context, uint32_t tgid),
		       void *context)
{
	if (!follower)
		return;
	follower->on_gone = on_gone;
	follower->gone_context = context;
}

void follower__free(struct follower *follower)
{
	if (!follower)
		return;
	ring__free(follower->ring);
	for (size_t i = 0; i < follower->source_count; i++)
		probed_files__done(&follower->sources[i]);
	table__done(&follower->members);
	table__done(&follower->families);
	free(follower);
}
