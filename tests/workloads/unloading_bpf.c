/*
 * Loads BPF programs named "idle", then one named "busy", and prints "ready". After a line
 * on stdin it runs "busy" for 0.2 s of CPU time, unloads it, and prints "done".
 */
#include <linux/bpf.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define NEIGHBOURS 4

/* Counts down from `turns`, and returns 0. */
static int load(const char *name, int turns)
{
	static union bpf_attr request;
	const struct bpf_insn code[] = {
		{ .code = BPF_ALU64 | BPF_MOV | BPF_K, .imm = turns },
		{ .code = BPF_ALU64 | BPF_SUB | BPF_K, .imm = 1 },
		{ .code = BPF_JMP | BPF_JNE | BPF_K, .off = -2 },
		{ .code = BPF_JMP | BPF_EXIT },
	};

	request.prog_type = BPF_PROG_TYPE_RAW_TRACEPOINT;
	request.insns = (unsigned long)code;
	request.insn_cnt = sizeof(code) / sizeof(code[0]);
	request.license = (unsigned long)"Dual BSD/GPL";
	snprintf(request.prog_name, sizeof(request.prog_name), "%s", name);
	return (int)syscall(SYS_bpf, BPF_PROG_LOAD, &request, sizeof(request));
}

int main(void)
{
	static union bpf_attr run;

	for (int i = 0; i < NEIGHBOURS; i++) {
		if (load("idle", 1) < 0)
			return 1;
	}

	int busy = load("busy", 5000);

	puts("ready");
	fflush(stdout);
	if (busy < 0 || getchar() == EOF)
		return 1;
	for (clock_t end = clock() + CLOCKS_PER_SEC / 5; clock() < end;) {
		run.test.prog_fd = busy;
		if (syscall(SYS_bpf, BPF_PROG_TEST_RUN, &run, sizeof(run)))
			return 1;
	}
	close(busy);
	puts("done");
	fflush(stdout);
	return getchar() == EOF;
}
