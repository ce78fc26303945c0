#include "libtrace/kern/iterator.h"

#include <bpf/bpf.h>

#include "libtrace/base/owned.h"

DEFINE_OWNED(bpf_link, bpf_link__destroy)

FILE *iterator__open(const struct bpf_object *object, const char *program)
{
	/* The descriptor holds the program, so the link can go. */
	OWNED(bpf_link) *link =
		bpf_program__attach_iter(bpf_object__find_program_by_name(object, program), NULL);
	int fd = link ? bpf_iter_create(bpf_link__fd(link)) : -1;

	return fd >= 0 ? fdopen(fd, "r") : NULL;
}

int iterator__read(FILE *file, void *out, size_t size)
{
	for (size_t done = 0; done < size;) {
		done += fread((char *)out + done, 1, size - done, file);
		if (done < size && feof(file))
			return 0;
		/* The iterator takes a breath after very many threads that gave nothing. */
		if (done < size && errno != EAGAIN && errno != EINTR)
			return -errno;
		clearerr(file);
	}
	return 1;
}
