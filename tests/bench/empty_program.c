/*
 * The benchmark's floor: attaches a BPF program that does nothing to each tracepoint named, until
 * its input ends. With "--statistics" it makes the kernel time every BPF program instead.
 */
#include <bpf/bpf.h>
#include <stdio.h>
#include <string.h>

static int attach(const char *tracepoint)
{
	const struct bpf_insn instructions[] = {
		{ .code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_0 },
		{ .code = BPF_JMP | BPF_EXIT },
	};
	int program = bpf_prog_load(BPF_PROG_TYPE_RAW_TRACEPOINT, "empty", "Dual BSD/GPL",
				    instructions, 2, NULL);

	return program < 0 ? program : bpf_raw_tracepoint_open(tracepoint, program);
}

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		int fd = strcmp(argv[i], "--statistics") == 0 ? bpf_enable_stats(BPF_STATS_RUN_TIME)
							      : attach(argv[i]);

		if (fd < 0) {
			fprintf(stderr, "%s: %s\n", argv[i], strerror(-fd));
			return 1;
		}
	}
	puts("ready");
	fflush(stdout);
	while (getchar() != EOF)
		continue;
	return 0;
}
