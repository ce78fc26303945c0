/*
 * The memory that a run's stacks may take, with their report: half of what would be spare without
 * them. All zeroes is a new one.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct allowance {
	int64_t charged, credit; /* bytes; the limits are read again when the credit is spent */
	int64_t granted;	 /* may be charged with no look, beyond the first grant */
	uint64_t next_look_ns;
	bool is_spent;	  /* as of the last look */
	bool has_refused; /* ever */
};

/* Counts for a known stack cost little, and may go on a while after new stacks have stopped. */
bool allowance__admits_stack(struct allowance *allowance);
bool allowance__admits_record(struct allowance *allowance);
void allowance__charge(struct allowance *allowance, size_t bytes_now,
		       size_t bytes_at_report); /* Admits a little more, however short memory is. */
void allowance__grant(struct allowance *allowance);

/* A report has been made and freed, and this much is still held. */
void allowance__settle(struct allowance *allowance, size_t bytes);

/* Call it often. False once others have taken so much that the report will soon not fit. */
bool allowance__review(struct allowance *allowance);
