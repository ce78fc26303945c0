/* Asks the kernel about one symbol. User space runs these itself; they attach to nothing. */
#include "bpf/abi/kern/symbol_query.h"

#include <bpf/bpf_helpers.h>

char LICENSE[] SEC("license") = "Dual BSD/GPL";

struct symbol_question question;

SEC("syscall")
int describe(void *context)
{
	static const char format[] = "%pS";
	long size = bpf_snprintf(question.text, sizeof(question.text), format, &question.address,
				 sizeof(question.address));

	return size > 0 && size <= SYMBOL_TEXT_SIZE;
}

SEC("syscall")
int locate(void *context)
{
	return !bpf_kallsyms_lookup_name(question.text, sizeof(question.text), 0,
					 &question.address);
}
