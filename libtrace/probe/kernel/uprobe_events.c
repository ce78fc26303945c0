#include "libtrace/probe/kernel/uprobe_events.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/base/text.h"
#include "libtrace/sys/signals.h"
#include "libtrace/probe/kernel/support.h"
#include "libtrace/probe/kernel/tracefs.h"

#define UPROBES "uprobe_events"
#define KPROBES "kprobe_events"
/* It is followed by the time of the run's start, and a random number. */
#define GROUP_PREFIX "tracewell_"
/* By then another run's event is in use, which protects it, or has been abandoned. */
#define STALE_AFTER_S 600
#define REMOVAL_TRIES 1200
#define REMOVAL_PAUSE_US 50000
#define JANITOR_WAIT_MS 500

struct uprobe_events {
	int root_fd;
	char group[48];
	uint32_t count;
	pid_t janitor;
	int janitor_fd;
};

/* Without O_APPEND nothing is lost either, but O_TRUNC would remove everyone's events. */
static int open_definitions(int root_fd, const char *name)
{
	int fd = root_fd < 0 ? -1 : openat(root_fd, name, O_WRONLY | O_APPEND | O_CLOEXEC);

	return root_fd < 0 ? root_fd : fd < 0 ? -errno : fd;
}

bool uprobe_events__are_available(void)
{
	OWNED_FD int root = tracefs__open_writable();
	OWNED_FD int definitions = open_definitions(root, UPROBES);

	return definitions >= 0;
}

static bool is_stale(const char *name)
{
	return text__starts_with(name, GROUP_PREFIX) &&
	       strtoll(name + strlen(GROUP_PREFIX), NULL, 10) < time(NULL) - STALE_AFTER_S;
}

/* Also those of runs that were killed with their janitor. Returns whether ours are all gone. */
static bool remove_events(const struct uprobe_events *events, const char *kind)
{
	OWNED_FD int definitions = open_definitions(events->root_fd, kind);
	OWNED_FILE FILE *file = tracefs__open_file(events->root_fd, kind);
	OWNED_MEM char *text = NULL;
	const char *previous = "";
	bool is_done = true;
	size_t size = 0;

	if (!file || getdelim(&text, &size, '\0', file) <= 0)
		return true;
	for (char *rest = text; rest;) {
		char *line = strsep(&rest, "\n");

		if (!text__starts_with(line, "p:"))
			continue;
		line += strlen("p:");

		const char *name = strsep(&line, " ");
		bool is_ours = text__starts_with(name, events->group);

		if (strcmp(name, previous) != 0 && (is_ours || is_stale(name)) &&
		    dprintf(definitions, "-:%s\n", name) < 0 && is_ours)
			is_done = false;
		previous = name;
	}
	return is_done;
}

/* What ends the tool by its name, its process group or its terminal must not end this too. */
static _Noreturn void run_janitor(struct uprobe_events *events, int channel)
{
	int kept[] = { channel, events->root_fd };
	sigset_t all;
	char byte;

	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	setsid();
	prctl(PR_SET_NAME, "probe-janitor");
	for (int i = 0; i < (int)ARRAY_SIZE(kept); i++)
		dup2(kept[i], i);
	closefrom(ARRAY_SIZE(kept));
	events->root_fd = 1;
	while (read(0, &byte, 1) > 0)
		continue;
	/* A tool that was killed may still be closing its descriptors. */
	for (int i = 0; i < REMOVAL_TRIES &&
			!(remove_events(events, UPROBES) && remove_events(events, KPROBES));
	     i++)
		usleep(REMOVAL_PAUSE_US);
	_exit(0);
}

struct uprobe_events *uprobe_events__new(void)
{
	OWNED_FD int root = tracefs__open_writable();
	struct uprobe_events events = { .root_fd = root };
	uint32_t nonce = getpid();
	int ends[2];

	errno = -MIN(root, 0);
	if (errno || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		return NULL;

	OWNED_FD int ours = ends[0];
	OWNED_FD int theirs = ends[1];

	if (getrandom(&nonce, sizeof(nonce), GRND_NONBLOCK) < 0)
		nonce ^= (uint32_t)clock();
	snprintf(events.group, sizeof(events.group), GROUP_PREFIX "%lld_%08x",
		 (long long)time(NULL), nonce);
	events.janitor = fork();
	if (events.janitor < 0)
		return NULL;
	if (events.janitor == 0)
		run_janitor(&events, theirs);
	events.janitor_fd = TAKE_FD(ours);
	root = -1;
	return mem__copy(&events, sizeof(events));
}

void uprobe_events__free(struct uprobe_events *events)
{
	if (!events)
		return;
	remove_events(events, UPROBES);
	shutdown(events->janitor_fd, SHUT_WR);
	/* Many kprobes take seconds to remove, but are disarmed. No child outlives a container's
	 * init. */
	if (poll(&(struct pollfd){ .fd = events->janitor_fd, .events = POLLIN }, 1,
		 getpid() == 1 ? -1 : JANITOR_WAIT_MS) > 0)
		waitpid(events->janitor, NULL, 0);
	close(events->janitor_fd);
	close(events->root_fd);
	free(events);
}

uint32_t uprobe_events__begin(struct uprobe_events *events)
{
	return ++events->count;
}

void uprobe_events__remove(const struct uprobe_events *events, uint32_t number)
{
	OWNED_FD int definitions = open_definitions(events->root_fd, UPROBES);

	dprintf(definitions, "-:%s/e%u\n", events->group, number);
}

static int latest_id(const struct uprobe_events *events)
{
	OWNED_MEM char *name = mem__printf("%s:e%u", events->group, events->count);
	OWNED_MEM char *id = tracefs__read_event(events->root_fd, name, "id");

	return id ? (int)strtol(id, NULL, 10) : -ENOENT;
}

int uprobe_events__define(struct uprobe_events *events, const char *path, const uint64_t *offsets,
			  const uint64_t *semaphore_offsets, size_t count)
{
	OWNED_FD int definitions = open_definitions(events->root_fd, UPROBES);

	if (definitions < 0)
		return definitions;
	for (size_t i = 0; i < count; i++) {
		if (dprintf(definitions, "p:%s/e%u %s:0x%" PRIx64 "(0x%" PRIx64 ")\n",
			    events->group, events->count, path, offsets[i],
			    semaphore_offsets[i]) < 0)
			return -errno;
	}
	return latest_id(events);
}

int uprobe_events__define_kprobes(struct uprobe_events *events, const char **symbols, size_t count)
{
	OWNED_FD int definitions = open_definitions(events->root_fd, KPROBES);

	if (definitions < 0)
		return definitions;
	for (size_t i = 0; i < count && !signals__received(); i++) {
		if (symbols[i] && dprintf(definitions, "p:%s/e%u %s\n", events->group,
					  events->count, symbols[i]) < 0)
			symbols[i] = NULL;
	}
	return signals__received() ? -ECANCELED : latest_id(events);
}

int uprobe_event__open_ticket(int id, uint32_t tid, enum ticket_kind kind)
{
	/* The program runs although the event is disabled, which spares each context switch. */
	struct perf_event_attr event = { .size = sizeof(event),
					 .type = PERF_TYPE_TRACEPOINT,
					 .config = id,
					 .disabled = true,
					 .inherit = kind != TICKET_OWN };

	if (kind == TICKET_ANCHORED)
		event.sample_type = PERF_SAMPLE_READ | PERF_SAMPLE_TID;
	return support__open_perf_event(&event, tid);
}

static void *open_own_ticket(void *context)
{
	int *id_then_fd = context;

	*id_then_fd = uprobe_event__open_ticket(*id_then_fd, gettid(), TICKET_OWN);
	return NULL;
}

/*
 * The kernel looks at an instruction when it first places a breakpoint there, so it is shown a
 * mapping of our own. The ticket is that of a thread which then ends.
 */
int uprobe_event__hold(int id, const char *path)
{
	OWNED_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
	struct stat status;
	pthread_t thread;

	if (fd < 0 || fstat(fd, &status))
		return -errno;

	void *mapping = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);

	if (mapping == MAP_FAILED)
		return -errno;

	int err = pthread_create(&thread, NULL, open_own_ticket, &id) ?: pthread_join(thread, NULL);

	munmap(mapping, status.st_size);
	return err ? -err : id;
}
