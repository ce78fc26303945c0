/* Gives small ids to what is served or called, and to paths. It knows what the target listens on.
 */
#pragma once

#include "bpf/abi/net/requests.h"
#include "bpf/lib/net/sockets.bpf.h"
#include "bpf/lib/target/filter.bpf.h"

#define ID_ATTEMPTS 3
#define HINT_COUNT 65536

const volatile struct request_config request_config;

struct listener {
	u64 service;
	u32 endpoint;
	u32 backlog;
	bool is_shared; /* others than the target serve it */
};

DEFINE_MAP(request_endpoints, BPF_MAP_TYPE_HASH, u32, struct request_endpoint, 2048, 0);
DEFINE_MAP(request_paths, BPF_MAP_TYPE_HASH, u32, struct request_path, 1, 0);
/* By the endpoint's hash. */
DEFINE_MAP(request_listeners, BPF_MAP_TYPE_HASH, u64, struct listener, 2048, 0);

/* Set for every socket that is tracked, so that most others cost no look-up. */
__u8 request_hints[HINT_COUNT];

static __always_inline u8 *hint_at(u64 number)
{
	OPAQUE(number);
	return &request_hints[number % HINT_COUNT];
}

/* A listener's is also that of the sockets that it accepts. */
static __always_inline u8 *hint_of(u64 sk, bool is_unix)
{
	if (!is_unix)
		return hint_at(SOCKET_COMMON(sk, skc_num) ?: tcp_port(sk));
	return hint_at((request_config.as_client ? sk : (u64)UNIX_FIELD(sk, addr)) >> 4);
}

static __always_inline u64 hash_words(const void *words, const int count)
{
	u64 hash = 0;

#pragma unroll
	for (int i = 0; i < count; i++) {
		hash = (hash ^ ((const u64 *)words)[i]) * 0x9e3779b97f4a7c15ULL;
		hash ^= hash >> 32;
	}
	return hash;
}

/* The value begins with its hash. Returns an id that is neither 0 nor all ones, or 0 for no room.
 */
static __always_inline u32 intern(void *map, const void *value, const int bits)
{
	u64 hash = *(const u64 *)value;

#pragma unroll
	for (int attempt = 0; attempt < ID_ATTEMPTS; attempt++) {
		u32 id = (u32)(hash >> (attempt * 16)) % ((1U << bits) - 2) + 1;
		const u64 *known = bpf_map_lookup_elem(map, &id);

		if (!known) {
			bpf_map_update_elem(map, &id, value, BPF_NOEXIST);
			known = bpf_map_lookup_elem(map, &id);
		}
		if (!known || *known == hash)
			return known ? id : 0;
	}
	return 0;
}

/* Describes the socket's own end, or else its peer's. False for one with no name. */
static __always_inline bool endpoint_read(u64 sk, bool is_own, struct request_endpoint *endpoint)
{
	const u64 size = __builtin_offsetof(struct request_endpoint, tgid) - sizeof(u64);
	u16 family = SOCKET_COMMON(sk, skc_family);

	if (family == AF_UNIX) {
		if (!is_own)
			sk = unix_peer(sk);
		if (!unix_read_name(sk, endpoint->path, UNIX_PATH_SIZE))
			return false;
	} else if (is_own) {
		endpoint->port = SOCKET_COMMON(sk, skc_num);
	} else {
		const struct sock_common *ends = (const void *)sk;

		endpoint->port = bpf_ntohs(SOCKET_COMMON(sk, skc_dport));
		endpoint->address.words[2] = bpf_htonl(0xffff);
		endpoint->address.words[3] = SOCKET_COMMON(sk, skc_daddr);
		if (family == AF_INET6 && bpf_core_field_exists(ends->skc_v6_daddr))
			bpf_core_read(&endpoint->address, sizeof(endpoint->address),
				      &ends->skc_v6_daddr);
	}
	/* Of two Unix sockets that were joined across namespaces, each has the client's. */
	if (family != AF_UNIX)
		endpoint->netns = SOCKET_FIELD(sk, __sk_common.skc_net.net, ns.inum);
	endpoint->hash = hash_words(&endpoint->address, size / sizeof(u64));
	return true;
}

/* The hash of the socket's own end, or 0. */
__noinline u64 endpoint_hash(u64 sk)
{
	struct request_endpoint endpoint = {};

	return endpoint_read(sk, true, &endpoint) ? endpoint.hash : 0;
}

static __always_inline struct listener *listener_find(u64 sk)
{
	u64 hash = endpoint_hash(sk);

	return bpf_map_lookup_elem(&request_listeners, &hash);
}

/* An accepted TCP socket inherits its listener's backlog, where a client's is 0. */
__noinline int socket_is_accepted(u64 sk, u32 is_unix)
{
	if (is_unix)
		return unix_is_accepted(sk);
	if (SOCKET_FIELD(sk, sk_max_ack_backlog))
		return true;

	const struct listener *listener = *hint_of(sk, false) ? listener_find(sk) : NULL;

	return listener && !listener->backlog;
}

/* Returns the id, 0 if the socket has no name, or -1 for no room. */
__noinline int endpoint_id(u64 sk)
{
	struct request_endpoint endpoint = {};

	if (!endpoint_read(sk, !request_config.as_client, &endpoint))
		return 0;
	return (int)intern(&request_endpoints, &endpoint, ENDPOINT_ID_BITS) ?: -1;
}

__noinline u64 task_service(u64 task)
{
	return service_key_of((struct task_struct *)task, false);
}

__noinline int endpoint_name_user(u32 id, u64 task_address)
{
	struct request_endpoint *endpoint = bpf_map_lookup_elem(&request_endpoints, &id);
	struct task_struct *task = (void *)task_address;
	u32 tgid = task_tgid_of(task, false), comm[COMM_SIZE / sizeof(u32)] = {};

	if (!endpoint)
		return 0;
	STORE_IF_NEW(endpoint->tgid, tgid);
	if (!tgid)
		return 0;
	task_comm(BPF_CORE_READ(task, group_leader), (char *)comm);
	for (u32 i = 0; i < COMM_SIZE / sizeof(u32); i++)
		STORE_IF_NEW(((u32 *)endpoint->comm)[i], comm[i]);
	return 0;
}

/*
 * The target serves the socket's own end. One that only holds a listener, as systemd does, gives
 * way to one that takes its connections. Returns whether that is news.
 */
__noinline int listener_note(u64 sk, u64 task, u32 only_holds)
{
	u64 hash = endpoint_hash(sk);
	struct listener *known = bpf_map_lookup_elem(&request_listeners, &hash);
	struct listener fresh = {};

	STORE_IF_NEW(*hint_of(sk, SOCKET_COMMON(sk, skc_family) == AF_UNIX), 1);
	if (known) {
		if (!only_holds)
			STORE_IF_NEW(known->service, task_service(task));
		return false;
	}
	fresh.backlog = SOCKET_FIELD(sk, sk_max_ack_backlog);
	fresh.service = task_service(task);
	if (!request_config.as_client) {
		int id = endpoint_id(sk);

		if (id <= 0)
			return false;
		fresh.endpoint = id;
		endpoint_name_user(id, task);
	}
	return !bpf_map_update_elem(&request_listeners, &hash, &fresh, BPF_NOEXIST);
}
