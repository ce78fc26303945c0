/* The ways of attaching that the running kernel offers, found by trying them. */
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* BPF_TRACE_UPROBE_MULTI, which libbpf 1.1 and its headers lack. */
#define ATTACH_TYPE_UPROBES 48

bool support__has_cookies(void);
bool support__has_multi_kprobes(void);
bool support__has_multi_uprobes(void);
/* 0 if it works, else a negative errno: -ENOTSUP if the kernel lacks it. */
int support__try_trampoline(const char *function);
/* Reports that there are no kprobes, and why fentry did not serve. Returns a negative errno. */
int support__explain_no_kernel_probes(int trampoline_err);
/* For --check: which kinds of probe work with this kernel and these privileges. */
void support__print(FILE *out);

/* The type of the perf events of "kprobe" or "uprobe", or -ENOTSUP. */
int support__perf_type(const char *source);
/* For one process, or with 0 for all. A descriptor, or a negative errno. */
int support__open_perf_event(const struct perf_event_attr *event, uint32_t tgid);

struct uprobe_set {
	const char *path;
	const uint64_t *offsets, *semaphore_offsets, *cookies;
	uint32_t count;
	uint32_t tgid; /* 0 for every process */
};

/* A program for such a link that does nothing. A descriptor, or a negative errno. */
int uprobe_set__load_idle_program(void);
/* Returns a link's descriptor, or a negative errno. */
int uprobe_set__attach(const struct uprobe_set *set, int program_fd);
