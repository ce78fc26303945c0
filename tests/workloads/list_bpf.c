/* Prints the id of every BPF program, map and link, on guests that have no bpftool too. */
#include <errno.h>
#include <linux/bpf.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

static int list(const char *kind, enum bpf_cmd next_id)
{
	static union bpf_attr request;

	request.start_id = 0;
	for (; syscall(SYS_bpf, next_id, &request, sizeof(request)) == 0;
	     request.start_id = request.next_id)
		printf("%s %u\n", kind, request.next_id);
	return errno != ENOENT;
}

int main(void)
{
	return list("prog", BPF_PROG_GET_NEXT_ID) || list("map", BPF_MAP_GET_NEXT_ID) ||
	       list("link", BPF_LINK_GET_NEXT_ID);
}
