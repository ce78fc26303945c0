#include "libtrace/session/session.h"

#include <fcntl.h>
#include <inttypes.h>
#include <malloc.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/guard/file_proxy.h"
#include "libtrace/guard/rootfs.h"
#include "libtrace/kern/btf_file.h"
#include "libtrace/target/command.h"
#include "libtrace/kern/core_types.h"
#include "libtrace/session/cutoff.h"
#include "libtrace/kern/features.h"
#include "libtrace/kern/host_report.h"
#include "libtrace/sys/cgroup.h"
#include "libtrace/target/filter.h"
#include "libtrace/target/run_filter.h"
#include "libtrace/target/services.h"
#include "libtrace/sys/signals.h"
#include "libtrace/kern/typed_programs.h"
#include "libtrace/sys/timens.h"

#define PROGRESS_PERIOD_NS (500 * NSEC_PER_MSEC)
#define MIN_CLOCK_STEP_NS NSEC_PER_SEC

struct owned_part {
	const struct part *steps;
	void *self;
};

struct session {
	const struct session_options *options;
	struct outputs *outputs;
	struct filter *filter;
	struct services services;
	struct command command;
	struct loop loop;
	int signal_fd;
	VEC(struct session_bpf) objects;
	VEC(struct owned_part) parts;
	VEC(struct bpf_link *) links;
	pthread_mutex_t lock; /* for adding to parts and links, which the cutoff's thread reads */
	struct cutoff *cutoff;

	uint64_t start_ns;
	uint64_t wall_offset_ns; /* from the monotonic clock */
	int64_t timens_offset_ns;
	uint64_t window_start_ns, window_end_ns;
	uint64_t next_report_ns;
	int64_t reports;
	bool ending, has_stopped;
};

#define RUN_PARTS(session, step, is_newest_first)                                                  \
	({                                                                                         \
		size_t count_ = (session)->parts.count;                                            \
		int err_ = 0;                                                                      \
		for (size_t i_ = 0; i_ < count_ && !err_; i_++) {                                  \
			struct owned_part part_ =                                                  \
				(session)->parts.items[(is_newest_first) ? count_ - 1 - i_ : i_];  \
			err_ = part_.steps->step ? part_.steps->step(part_.self) : 0;              \
		}                                                                                  \
		err_;                                                                              \
	})
#define OLDEST_FIRST(session, step) RUN_PARTS(session, step, false)
#define NEWEST_FIRST(session, step) RUN_PARTS(session, step, true)

static int on_signal(void *context)
{
	session__end(context);
	return 0;
}

static int check_ready_fd(int fd)
{
	int flags = fd ? fcntl(fd, F_GETFL) : O_WRONLY;

	if (flags < 0 || (flags & O_ACCMODE) == O_RDONLY)
		return log_error(-EBADF, "--ready-fd %d is not open for writing", fd);
	/* The command must not hold it open. */
	if (fd > STDERR_FILENO)
		fcntl(fd, F_SETFD, FD_CLOEXEC);
	return 0;
}

static int check_targets(const struct target_options *targets)
{
	if (targets->children && !targets->tgids.ids.count && !targets->command)
		return cli__usage_error("--children needs -p, to say whose");
	return 0;
}

static uint64_t in_kernel_time(const struct session *session, uint64_t ns)
{
	return ns ? ns - session->timens_offset_ns : 0;
}

static void stop_recording(void *context, uint64_t end_ns)
{
	struct session *session = context;

	VEC_FOR_EACH(&session->objects, object)
		object->recording->end_ns = in_kernel_time(session, end_ns);
}

static void detach_probes(void *context)
{
	struct session *session = context;

	for (size_t i = 0;; i++) {
		pthread_mutex_lock(&session->lock);

		struct owned_part part =
			i < session->parts.count ? session->parts.items[i] : (struct owned_part){};

		pthread_mutex_unlock(&session->lock);
		if (!part.steps)
			return;
		if (part.steps->detach)
			part.steps->detach(part.self);
	}
}

static void detach_programs(void *context)
{
	struct session *session = context;

	VEC_FOR_EACH(&session->objects, object)
		bpf_object__detach_skeleton(object->load.skeleton);
	pthread_mutex_lock(&session->lock);
	VEC_FOR_EACH(&session->links, link)
		bpf_link__destroy(*link);
	VEC_DONE(&session->links);
	pthread_mutex_unlock(&session->lock);
}

static void start_cutoff(struct session *session)
{
	session->cutoff = cutoff__new(&(struct cutoff_plan){
		.schedule = &session->options->schedule,
		.targets = &session->options->targets,
		.command_tgid = session->command.tgid,
		.signal_fd = session->signal_fd,
		.outputs = session->outputs,
		.shows_progress = !session->options->check,
		.stop_recording = stop_recording,
		.detach_probes = detach_probes,
		.detach_programs = detach_programs,
		.context = session,
	});
}

static bool has_data_on_stdout(const struct session *session)
{
	const struct output *output = outputs__find_stdout(session->outputs);

	return output && output__format(output) != FORMAT_TEXT;
}

static int set_up(struct session *session)
{
	const struct session_options *options = session->options;
	int err = check_targets(&options->targets) ?: check_ready_fd((int)options->ready_fd)
			  ?: outputs__open(&options->output, &session->outputs);

	if (err)
		return err;
	VEC_FOR_EACH(&session->outputs->all, output)
		run_filter__describe(&options->targets, *output);
	session->signal_fd = signals__catch();
	if (session->signal_fd < 0)
		return log_errno(session->signal_fd, "cannot catch signals");
	loop__watch(&session->loop, session->signal_fd, POLLIN, on_signal, session);
	if (options->targets.command) {
		err = command__prepare(&session->command, options->targets.command,
				       has_data_on_stdout(session));
		if (err)
			return err;
	}
	/* After the fork, so that the command keeps the user's limits. */
	load__prepare_process();
	start_cutoff(session);
	err = btf_file__choose(options->btf_path) ?: typed_programs__register();
	if (err)
		return err;
	if (options->check)
		host_report__print(stdout);
	if (options->labels.per_service || filter__needs_services(&options->targets))
		err = session__name_services(session);
	return err
		       ?: filter__new(&options->targets, session->command.tgid, &session->loop,
				      &session->services, &session->filter);
}

struct session *session__new(const struct session_options *options)
{
	OWNED(session) *session = MEM_NEW(struct session);

	session->options = options;
	session->signal_fd = -1;
	pthread_mutex_init(&session->lock, NULL);
	session->timens_offset_ns = timens__monotonic_offset_ns();

	int err = set_up(session);

	errno = -err;
	return err ? NULL : TAKE_PTR(session);
}

void session__free(struct session *session)
{
	if (!session)
		return;
	cutoff__free(session->cutoff);
	detach_programs(session);
	/* First, so that no part waits for a file to close. */
	file_proxy__stop();
	for (size_t i = session->parts.count; i--;) {
		if (session->parts.items[i].steps->free)
			session->parts.items[i].steps->free(session->parts.items[i].self);
	}
	VEC_FOR_EACH(&session->objects, object) {
		bpf_object__destroy_skeleton(object->load.skeleton);
		free(object->skel);
	}
	VEC_DONE(&session->objects);
	VEC_DONE(&session->parts);
	filter__free(session->filter);
	services__done(&session->services);
	command__done(&session->command);
	outputs__free(session->outputs);
	loop__done(&session->loop);
	free(session);
}

const struct bpf_object_open_opts *session__open_options(void)
{
	static struct bpf_object_open_opts options = { .sz = sizeof(options) };

	options.btf_custom_path = btf_file__path() ?: core_types__path();
	return &options;
}

int session__adopt(struct session *session, const struct session_bpf *bpf)
{
	if (!bpf)
		return log_errno(-errno, "cannot open the BPF object");
	VEC_PUSH(&session->objects, *bpf);
	return bpf->filter.config ? filter__configure(session->filter, bpf->filter) : 0;
}

void *session__own(struct session *session, const struct part *part, void *self)
{
	pthread_mutex_lock(&session->lock);
	VEC_PUSH(&session->parts, (struct owned_part){ part, self });
	pthread_mutex_unlock(&session->lock);
	return self;
}

int session__keep_link(struct session *session, struct bpf_link *link)
{
	if (!link)
		return -errno;
	pthread_mutex_lock(&session->lock);
	VEC_PUSH(&session->links, link);
	pthread_mutex_unlock(&session->lock);
	return 0;
}

void session__watch(struct session *session, int fd, int (*on_ready)(void *context), void *context)
{
	loop__watch(&session->loop, fd, POLLIN, on_ready, context);
}

void session__every(struct session *session, uint64_t period_ns, int (*on_tick)(void *context),
		    void *context)
{
	loop__every(&session->loop, period_ns, on_tick, context);
}

void session__every_after(struct session *session, uint64_t period_ns, const uint64_t *rest_end_ns,
			  int (*on_tick)(void *context), void *context)
{
	loop__every_after(&session->loop, period_ns, rest_end_ns, on_tick, context);
}

void session__sample_every(struct session *session, uint64_t period_ns,
			   int (*on_tick)(void *context), void *context)
{
	loop__sample_every(&session->loop, period_ns, on_tick, context);
}

static void complete_config(const struct session *session, struct filter_config *config)
{
	const struct cgroup_tree *tree = session->services.watch ? cgroup__service_tree() : NULL;

	config->file_proxy_tgid = file_proxy__tgid() ?: (uint32_t)getpid();
	config->per_service = session->options->labels.per_service;
	if (tree)
		config->service_hierarchy = tree->hierarchy;
}

static int load_and_attach(struct session *session)
{
	int err = 0;

	cutoff__enter(session->cutoff, STAGE_LOADING);
	VEC_FOR_EACH(&session->objects, object) {
		if (object->filter.config)
			complete_config(session, object->filter.config);
		if (object->threads.hash)
			load__choose_thread_storage(object->threads);
		err = err ?: load__skeleton(object->load);
		if (!err && object->filter.config)
			err = filter__fill(session->filter, object->filter);
	}
	cutoff__enter(session->cutoff, STAGE_ATTACHING);
	err = err ?: OLDEST_FIRST(session, loaded);
	VEC_FOR_EACH(&session->objects, object)
		err = err ?: load__attach(object->load.skeleton);
	err = err ?: filter__add_descendants(session->filter) ?: OLDEST_FIRST(session, attached);
	features__release_btf();
	malloc_trim(0);
	return err;
}

static int show_progress(void *context)
{
	struct session *session = context;
	char text[48] = "";

	VEC_FOR_EACH(&session->parts, part) {
		if (part->steps->progress)
			part->steps->progress(part->self, text, sizeof(text));
	}
	log_progress("%" PRIu64 " s%s%s",
		     (uint64_t)((clock__monotonic_ns() - session->start_ns) / NSEC_PER_SEC),
		     *text ? ", " : "", text);
	return 0;
}

static int on_reader_gone(void *context)
{
	struct session *session = context;

	loop__forget(&session->loop, STDOUT_FILENO);
	output__fail(outputs__find_stdout(session->outputs), -EPIPE);
	return outputs__flush(session->outputs);
}

static int announce(struct session *session, const char *banner)
{
	int ready_fd = (int)session->options->ready_fd;

	outputs__announce(session->outputs, banner);

	int err = outputs__flush(session->outputs);

	if (err || !ready_fd)
		return err;
	if (write(ready_fd, "\n", 1) < 0 && errno != EPIPE)
		return log_errno(-errno, "cannot write to --ready-fd %d", ready_fd);
	if (ready_fd > STDERR_FILENO)
		close(ready_fd);
	return 0;
}

static int start(struct session *session, const char *banner)
{
	int err = load_and_attach(session);

	if (err)
		return err;
	if (session->options->check) {
		printf("%s can run here: its programs load and attach.\n",
		       program_invocation_short_name);
		return CLI_FINISHED;
	}
	session->start_ns = cutoff__enter(session->cutoff, STAGE_RECORDING);
	session->window_end_ns = session->next_report_ns = session->start_ns;
	session->wall_offset_ns = clock__wall_ns() - clock__monotonic_ns();
	VEC_FOR_EACH(&session->objects, object)
		object->recording->start_ns = in_kernel_time(session, session->start_ns);

	if (log_is_terminal())
		loop__every(&session->loop, PROGRESS_PERIOD_NS, show_progress, session);
	/* With no events asked for, only the far end's closing is reported. */
	if (outputs__find_stdout(session->outputs))
		loop__watch(&session->loop, STDOUT_FILENO, 0, on_reader_gone, session);

	err = OLDEST_FIRST(session, started) ?: announce(session, banner);
	return err || !session->command.tgid ? err : command__release(&session->command);
}

int session__start(struct session *session, const char *banner)
{
	int err = start(session, banner);

	/* The caller may now free what the parts use. */
	if (err)
		cutoff__free(TAKE_PTR(session->cutoff));
	return err;
}

/* The next report's deadline. Intervals that a slow reader made us miss merge into one. */
static uint64_t plan_report(struct session *session, bool *ret_last)
{
	const struct schedule *schedule = &session->options->schedule;
	uint64_t end_ns = schedule->duration_ns ? session->start_ns + schedule->duration_ns
						: LOOP_NO_DEADLINE;

	if (!schedule->interval_ns) {
		*ret_last = true;
		return end_ns;
	}
	do
		session->next_report_ns += schedule->interval_ns;
	while (session->next_report_ns <= session->window_end_ns);
	*ret_last = session->reports + 1 == schedule->count || session->next_report_ns >= end_ns;
	return session->next_report_ns;
}

static void warn_of_unfollowed_children(const struct session *session)
{
	uint64_t children = 0;

	VEC_FOR_EACH(&session->objects, object) {
		if (object->loss.counters &&
		    (session->command.tgid || session->options->targets.children))
			children = MAX(children, loss__read(object->loss, LOSS_CHILDREN));
	}
	if (children)
		log_warn(
			"%" PRIu64
			" of the target's processes were not traced: too many lived at once; use --cgroup",
			children);
}

static void warn_of_unread_files(void)
{
	for (char *line; (line = rootfs__next_problem()); free(line))
		log_warn("%s", line);
}

/* A run of days sees the clock set, or its machine paused. Otherwise each window meets the last. */
static void follow_wall_clock(struct session *session)
{
	uint64_t before_ns = clock__monotonic_ns(), wall_ns = clock__wall_ns();
	uint64_t after_ns = clock__monotonic_ns();

	if (wall_ns + MIN_CLOCK_STEP_NS < before_ns + session->wall_offset_ns ||
	    wall_ns > after_ns + session->wall_offset_ns + MIN_CLOCK_STEP_NS)
		session->wall_offset_ns = wall_ns - after_ns;
}

int session__wait(struct session *session)
{
	warn_of_unread_files();

	int err = outputs__flush(session->outputs);

	if (err || session->has_stopped)
		return err;
	follow_wall_clock(session);
	outputs__begin_interval(session->outputs, session__window(session).end_ns,
				session->options->schedule.interval_ns);

	bool last;
	uint64_t deadline_ns = plan_report(session, &last);

	do {
		err = loop__turn(&session->loop, session__is_ending(session) ? 0 : deadline_ns);
		session->ending |= filter__targets_have_exited(session->filter);
	} while (!err && !session__is_ending(session) && clock__monotonic_ns() < deadline_ns);
	log_progress_clear();
	if (err)
		return err;

	if (last || session->ending)
		cutoff__enter(session->cutoff, STAGE_STOPPING);
	session->window_start_ns = session->window_end_ns;
	session->window_end_ns = cutoff__now_ns(session->cutoff, &session->has_stopped);
	session->services.reports = ++session->reports;
	if (!session->has_stopped)
		return 1;

	warn_of_unfollowed_children(session);
	filter__tell_if_name_is_gone(session->filter);
	err = NEWEST_FIRST(session, stopped);
	cutoff__enter(session->cutoff, STAGE_REPORTING);
	return err ?: 1;
}

bool session__is_ending(const struct session *session)
{
	return session->ending || !session->cutoff || cutoff__has_come(session->cutoff);
}

void session__end(struct session *session)
{
	session->ending = true;
}

bool session__is_last_report(const struct session *session)
{
	return session->has_stopped;
}

struct session_window session__window(const struct session *session)
{
	return (struct session_window){ session->window_start_ns + session->wall_offset_ns,
					session->window_end_ns + session->wall_offset_ns };
}

struct outputs *session__outputs(const struct session *session)
{
	return session->outputs;
}

const struct session_options *session__options(const struct session *session)
{
	return session->options;
}

int session__name_services(struct session *session)
{
	if (session->services.watch)
		return 0;
	session->services.fixed = &session->options->labels.fixed;
	return services__watch(&session->services, &session->loop,
			       filter__needs_services(&session->options->targets));
}

struct labels session__labels(struct session *session, uint64_t key)
{
	return key ? services__labels(&session->services, key) : session->options->labels.fixed;
}

const char *session__service_label(struct session *session, uint64_t key)
{
	if (!session->options->labels.per_service)
		return NULL;
	return session__service(session, key) ?: "[unknown]";
}

const char *session__service(struct session *session, uint64_t key)
{
	return key ? services__labels(&session->services, key).items[0].value : NULL;
}

uint64_t session__target_changes(const struct session *session)
{
	return filter__changes(session->filter);
}

void session__hold_command(struct session *session, bool (*is_loaded)(void *context), void *context)
{
	session->command.is_loaded = is_loaded;
	session->command.context = context;
}

uint32_t session__command_tgid(const struct session *session)
{
	return session->command.tgid;
}

int session__finish(struct session *session, int err)
{
	warn_of_unread_files();
	if (session->cutoff)
		cutoff__enter(session->cutoff, STAGE_FINISHED);
	if (!err)
		err = outputs__commit(session->outputs);
	cutoff__free(TAKE_PTR(session->cutoff));
	if ((err && err != -EPIPE) || !session->command.released)
		return err;
	return command__wait(&session->command, session->signal_fd);
}

int session__run(struct session *session, const char *banner)
{
	int err = session__start(session, banner);

	while (!err && (err = session__wait(session)) > 0)
		err = NEWEST_FIRST(session, report);
	return session__finish(session, err);
}
