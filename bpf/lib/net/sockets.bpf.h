/* What the request tracker reads from a stream socket. No pointer here need be typed, or alive. */
#pragma once

#include "bpf/lib/kern/task.bpf.h"
#include "bpf/lib/net/flow.bpf.h"

/* The address is worked out first, or the fields in it would be relocated too. */
#define FIELD_AT(type, address, ...)                                                               \
	({                                                                                         \
		const struct type *object_ = (const void *)(address);                              \
		BPF_CORE_READ(object_, __VA_ARGS__);                                               \
	})
#define SOCKET_FIELD(sk, ...) FIELD_AT(sock, sk, __VA_ARGS__)
#define SOCKET_COMMON(sk, field) FIELD_AT(sock, sk, __sk_common.field)
#define TCP_FIELD(sk, field) FIELD_AT(tcp_sock, sk, field)
#define INET_FIELD(sk, field) FIELD_AT(inet_connection_sock, sk, field)
/* Unix sockets may be a module, whose types are not at hand. */
#define UNIX_FIELD(sk, field)                                                                      \
	(bpf_core_type_exists(struct unix_sock) ? FIELD_AT(unix_sock, sk, field) : NULL)

/* For the hot paths, where a helper call for each field adds up. NULL unless it is TCP's. */
static __always_inline const struct tcp_sock *typed_tcp(const struct sock *typed_sk)
{
	return no_kernel_btf ? NULL : bpf_skc_to_tcp_sock((void *)typed_sk);
}

/* `tcp` is what that gave, or NULL. The verifier would refuse one load that served both ways. */
#define TCP_SEQUENCE(tcp, sk, field)                                                               \
	((tcp) ? ({                                                                                \
		u32 value_ = (tcp)->field;                                                         \
		OPAQUE(value_);                                                                    \
		value_;                                                                            \
	})                                                                                         \
	       : TCP_FIELD(sk, field))

/* A number, which global functions take, for a pointer that the verifier knows. */
static __always_inline u64 address_of(const void *pointer)
{
	return read_kernel_word((u64)&pointer);
}

static __always_inline u64 file_socket(const struct file *file)
{
	if ((BPF_CORE_READ(file, f_inode, i_mode) & S_IFMT) != S_IFSOCK)
		return 0;

	const struct socket *socket = BPF_CORE_READ(file, private_data);

	/* A socket's name in a file system can be opened too, with O_PATH. */
	return BPF_CORE_READ(socket, file) == file ? (u64)BPF_CORE_READ(socket, sk) : 0;
}

static __always_inline struct file *task_file(struct task_struct *task, u32 fd, bool typed)
{
	struct files_struct *files = READ_FIELD(typed, task, files);
	struct fdtable *table = READ_FIELD(typed, files, fdt);

	if (fd >= READ_FIELD(typed, table, max_fds))
		return NULL;
	return (struct file *)read_kernel_word((u64)READ_FIELD(typed, table, fd) +
					       fd * sizeof(u64));
}

/* 0 before it is accepted, and once it is closed. */
static __always_inline u32 socket_inode(u64 sk)
{
	return SOCKET_FIELD(sk, sk_socket, file, f_inode, i_ino);
}

/* Unlike skc_num, it outlasts a reset. */
static __always_inline u16 tcp_port(u64 sk)
{
	return bpf_ntohs(FIELD_AT(inet_sock, sk, inet_sport));
}

/* Never 0. */
static __always_inline u32 tcp_identity_of(const struct sock *sk, bool typed)
{
	return READ_FIELD(typed, sk, __sk_common.skc_dport) | 1 << 16;
}

#define tcp_identity(sk) tcp_identity_of((void *)(sk), false)

static __always_inline bool socket_has_flag(u64 sk, int bit)
{
	return SOCKET_COMMON(sk, skc_flags) >> bit & 1;
}

static __always_inline u64 unix_peer(u64 sk)
{
	return (u64)UNIX_FIELD(sk, peer);
}

static __always_inline bool unix_has_unread(u64 sk)
{
	return SOCKET_FIELD(sk, sk_receive_queue.qlen);
}

/* The sequence number after the last byte that has come. A FIN takes one too. */
static __always_inline u32 tcp_arrived_of(const struct tcp_sock *tcp, bool typed)
{
	const struct sock *sk = (const void *)tcp;

	return READ_FIELD(typed, tcp, rcv_nxt) -
	       (READ_FIELD(typed, sk, __sk_common.skc_flags) >> SOCK_DONE & 1);
}

#define tcp_arrived(sk) tcp_arrived_of((void *)(sk), false)

static __always_inline bool tcp_has_unread(u64 sk)
{
	return (s32)(tcp_arrived(sk) - TCP_FIELD(sk, copied_seq)) > 0;
}

/* An accepted socket shares its listener's name. A client has one only if it bound its own. */
static __always_inline bool unix_is_accepted(u64 sk)
{
	struct unix_address *name = UNIX_FIELD(sk, addr);

	if (!bpf_core_type_exists(struct unix_sock) || !name)
		return false;

	u64 peer = unix_peer(sk);

	return BPF_CORE_READ(name, refcnt.refs.counter) > 1 || !UNIX_FIELD(peer, addr);
}

/* Returns whether it has a name. */
static __always_inline bool unix_read_name(u64 sk, char *path, u32 size)
{
	struct unix_address *name = UNIX_FIELD(sk, addr);

	if (!bpf_core_type_exists(struct unix_sock) || !name)
		return false;

	u64 length = BPF_CORE_READ(name, len) - sizeof(u16); /* less the family */

	OPAQUE(length);
	if (length > size)
		length = size;
	bpf_probe_read_kernel(path, length,
			      (void *)name + bpf_core_type_size(struct unix_address) + sizeof(u16));
	return true;
}
