#include "libtrace/kern/iterator.h"

#include <bpf/bpf.h>
#include <string.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/kern/btf_file.h"

DEFINE_OWNED(bpf_link, bpf_link__destroy)

/* A pass under --btf, where each run of the program is one step. */
struct pass {
	int program_fd;
	struct iterator_step *step;
	size_t consumed; /* of the step's output */
};

static ssize_t read_steps(void *context, char *out, size_t size)
{
	struct pass *pass = context;
	struct iterator_step *step = pass->step;

	while (pass->consumed == step->size && !step->finished) {
		LIBBPF_OPTS(bpf_test_run_opts, run);

		pass->consumed = step->size = 0;
		if (bpf_prog_test_run_opts(pass->program_fd, &run))
			return -1;
	}
	size = MIN(size, step->size - pass->consumed);
	memcpy(out, step->output + pass->consumed, size);
	pass->consumed += size;
	return (ssize_t)size;
}

static int end_steps(void *pass)
{
	free(pass);
	return 0;
}

static FILE *open_steps(struct iterator_bpf bpf)
{
	struct pass *pass = MEM_NEW(struct pass);

	pass->program_fd = bpf_program__fd(bpf.program);
	pass->step = bpf.step;
	*pass->step = (struct iterator_step){};

	FILE *file =
		fopencookie(pass, "r", (cookie_io_functions_t){ read_steps, .close = end_steps });

	if (!file)
		free(pass);
	return file;
}

FILE *iterator__open(struct iterator_bpf bpf)
{
	if (btf_file__path())
		return open_steps(bpf);

	/* The descriptor holds the program, so the link can go. */
	OWNED(bpf_link) *link = bpf_program__attach_iter(bpf.program, NULL);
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

int iterator__run(struct iterator_bpf bpf)
{
	OWNED_FILE FILE *file = iterator__open(bpf);
	char unused;
	int result = file ? iterator__read(file, &unused, sizeof(unused)) : -errno;

	return MIN(result, 0);
}
