/*
 * When a connection's unread bytes came. The arrival hook adds to a ring and the reader takes from
 * it, with no lock. An entry is one word: the low bits of the position that it ends at, and those
 * of its time. Once the ring is full, later bytes share the time of its last entry.
 */
#pragma once

#include "bpf/abi/net/requests.h"

#define ARRIVAL_POSITION_BITS 24
#define ARRIVAL_POSITION_MASK ((1ULL << ARRIVAL_POSITION_BITS) - 1)
/* In steps of 256 ns, the 40 bits of time span three days. */
#define ARRIVAL_TIME_SHIFT (ARRIVAL_POSITION_BITS - 8)

static __always_inline u64 *arrival_slot(struct connection *connection, u64 number)
{
	OPAQUE(number);
	return &connection->arrivals[number % ARRIVAL_SLOTS];
}

static __always_inline u8 arrivals_count(const struct connection *connection)
{
	return *(volatile u8 *)&connection->arrivals_in - *(volatile u8 *)&connection->arrivals_out;
}

static __always_inline u64 arrival_oldest(struct connection *connection)
{
	return *arrival_slot(connection, connection->arrivals_out);
}

static __always_inline u64 *arrival_newest(struct connection *connection)
{
	return arrival_slot(connection, connection->arrivals_in + ARRIVAL_SLOTS - 1);
}

/* How far the entry ends beyond a position. */
static __always_inline s32 arrival_beyond(u64 entry, u32 position)
{
	return (s32)(((u32)entry - position) << (32 - ARRIVAL_POSITION_BITS)) >>
	       (32 - ARRIVAL_POSITION_BITS);
}

static __always_inline u64 arrival_time(u64 entry, u64 now_ns)
{
	s64 age = (now_ns << ARRIVAL_TIME_SHIFT) - (entry & ~ARRIVAL_POSITION_MASK);

	return age > 0 ? now_ns - (age >> ARRIVAL_TIME_SHIFT) : now_ns;
}

static __always_inline void arrival_set_end(u64 *entry, u32 end)
{
	*entry = (*entry & ~ARRIVAL_POSITION_MASK) | (end & ARRIVAL_POSITION_MASK);
}

static __always_inline void arrivals_add(struct connection *connection, u32 end, u64 ns)
{
	u8 count = arrivals_count(connection);

	if (count && arrival_beyond(*arrival_newest(connection), end) >= 0)
		return;
	if (count >= ARRIVAL_SLOTS) {
		arrival_set_end(arrival_newest(connection), end);
		return;
	}
	*(volatile u64 *)arrival_slot(connection, connection->arrivals_in) =
		(ns << ARRIVAL_TIME_SHIFT & ~ARRIVAL_POSITION_MASK) | (end & ARRIVAL_POSITION_MASK);
	*(volatile u8 *)&connection->arrivals_in += 1;
}

/* Drops what ends before the byte at `position`. Returns that byte's entry, or 0. */
static __always_inline u64 arrivals_seek(struct connection *connection, u32 position)
{
	for (int i = 0; i < ARRIVAL_SLOTS && arrivals_count(connection); i++) {
		u64 entry = arrival_oldest(connection);

		if (arrival_beyond(entry, position) > 0)
			return entry;
		connection->arrivals_out++;
	}
	return 0;
}
