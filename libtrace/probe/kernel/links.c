#include "libtrace/probe/kernel/links.h"

#include <signal.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"

#define MAX_CLOSERS 32
#define CLOSER_STACK_BYTES (256 << 10)

/* Each close waits for RCU grace periods, which closes that are under way together can share. */
struct link_closers {
	VEC(int) fds;
	atomic_size_t next;
	pthread_t threads[MAX_CLOSERS];
	size_t thread_count;
};

static void *close_some(void *context)
{
	struct link_closers *closers = context;

	for (size_t i; (i = closers->next++) < closers->fds.count;)
		close(closers->fds.items[i]);
	return NULL;
}

static void start_closers(struct link_closers *closers)
{
	pthread_attr_t attributes;
	sigset_t all, before;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, CLOSER_STACK_BYTES);
	while (closers->thread_count < MIN(closers->fds.count, MAX_CLOSERS) &&
	       !pthread_create(&closers->threads[closers->thread_count], &attributes, close_some,
			       closers))
		closers->thread_count++;
	pthread_attr_destroy(&attributes);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (!closers->thread_count)
		close_some(closers);
}

static void finish_closers(struct link_closers *closers)
{
	for (size_t i = 0; i < closers->thread_count; i++)
		pthread_join(closers->threads[i], NULL);
	VEC_DONE(&closers->fds);
}

int probe_links__keep(struct probe_links *links, uint64_t owner, int fd)
{
	if (fd < 0)
		return fd;
	pthread_mutex_lock(&links->lock);

	bool is_wanted = !links->is_detached;

	if (is_wanted)
		VEC_PUSH(&links->held, (struct probe_link){ owner, fd });
	pthread_mutex_unlock(&links->lock);
	if (!is_wanted)
		close(fd);
	return is_wanted ? 0 : -ECANCELED;
}

void probe_links__release(struct probe_links *links, uint64_t owner)
{
	struct link_closers closers = {};
	size_t kept = 0;

	pthread_mutex_lock(&links->lock);
	VEC_FOR_EACH(&links->held, link) {
		if (link->owner == owner)
			VEC_PUSH(&closers.fds, link->fd);
		else
			links->held.items[kept++] = *link;
	}
	links->held.count = kept;
	pthread_mutex_unlock(&links->lock);
	if (closers.fds.count > 2)
		start_closers(&closers);
	close_some(&closers);
	finish_closers(&closers);
}

void probe_links__detach(struct probe_links *links)
{
	pthread_mutex_lock(&links->lock);
	if (!links->is_detached) {
		links->is_detached = true;
		links->closers = MEM_NEW(struct link_closers);
		VEC_FOR_EACH(&links->held, link)
			VEC_PUSH(&links->closers->fds, link->fd);
		VEC_DONE(&links->held);
		start_closers(links->closers);
	}
	pthread_mutex_unlock(&links->lock);
}

void probe_links__done(struct probe_links *links)
{
	probe_links__detach(links);
	if (links->closers)
		finish_closers(links->closers);
	free(TAKE_PTR(links->closers));
}
