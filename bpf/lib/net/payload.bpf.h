/* Finds the bytes of a read or write in the user's memory, from its system call's registers. */
#pragma once

#include "vmlinux/net.h"

#include "bpf/lib/kern/syscall_registers.bpf.h"

#define IOVECS_PER_STEP 16

enum {
#ifdef __TARGET_ARCH_x86
	SYS_READ = 0,
	SYS_WRITE = 1,
	SYS_READV = 19,
	SYS_WRITEV = 20,
	SYS_SENDFILE = 40,
	SYS_SENDTO = 44,
	SYS_RECVFROM = 45,
	SYS_SENDMSG = 46,
	SYS_RECVMSG = 47,
	SYS_SPLICE = 275,
	SYS_PREADV2 = 327,
	SYS_PWRITEV2 = 328,
#else
	SYS_READ = 63,
	SYS_WRITE = 64,
	SYS_READV = 65,
	SYS_WRITEV = 66,
	SYS_SENDFILE = 71,
	SYS_SPLICE = 76,
	SYS_SENDTO = 206,
	SYS_RECVFROM = 207,
	SYS_SENDMSG = 211,
	SYS_RECVMSG = 212,
	SYS_PREADV2 = 286,
	SYS_PWRITEV2 = 287,
#endif
	SYS_IO_URING_ENTER = 426,
};

struct syscall {
	s64 number; /* -1 for a 32-bit task's, which has other numbers and structures */
	u64 arguments[3];
};

struct user_iovec {
	u64 base, size;
};

struct user_msghdr {
	u64 name, name_size, iovecs, iovec_count;
};

/* A place in the call's bytes. It only moves forward. */
struct payload {
	struct user_iovec piece; /* with no base where the bytes cannot be seen */
	u64 piece_offset;	 /* within the call */
	u64 iovecs, iovecs_left;
};

static __always_inline struct syscall syscall_of(const struct pt_regs *regs)
{
	/* In a typed pointer, a load must not be wider than the kernel's field. */
	u16 mode = *(const volatile u16 *)&regs->SYSCALL_MODE;

	return (struct syscall){ MODE_IS_NATIVE(mode) ? (int)regs->SYSCALL_NUMBER : -1,
				 { regs->SYSCALL_FIRST, regs->SYSCALL_SECOND,
				   regs->SYSCALL_THIRD } };
}

static __always_inline bool syscall_reads(s64 number)
{
	return number == SYS_READ || number == SYS_RECVFROM || number == SYS_RECVMSG ||
	       number == SYS_READV || number == SYS_PREADV2;
}

static __always_inline bool syscall_writes(s64 number)
{
	return number == SYS_WRITE || number == SYS_SENDTO || number == SYS_WRITEV ||
	       number == SYS_SENDMSG || number == SYS_PWRITEV2;
}

static __always_inline u32 syscall_receive_flags(int number, u64 regs)
{
	if (number == SYS_RECVFROM)
		return SAVED_REGISTER(regs, SYSCALL_FOURTH);
	return number == SYS_RECVMSG ? SAVED_REGISTER(regs, SYSCALL_THIRD) : 0;
}

/* The call must be one that reads or writes. */
static __always_inline void payload_open(struct payload *payload, const struct syscall *call)
{
	s64 number = call->number;

	if (number == SYS_READ || number == SYS_WRITE || number == SYS_RECVFROM ||
	    number == SYS_SENDTO) {
		payload->piece = (struct user_iovec){ call->arguments[1], call->arguments[2] };
	} else if (number == SYS_RECVMSG || number == SYS_SENDMSG) {
		struct user_msghdr message;

		bpf_probe_read_user(&message, sizeof(message), (void *)call->arguments[1]);
		payload->iovecs = message.iovecs;
		payload->iovecs_left = message.iovec_count;
	} else {
		payload->iovecs = call->arguments[1];
		payload->iovecs_left = call->arguments[2];
	}
}

/* Returns how many bytes it copied, 0 if they cannot be seen, or -1 to be asked again. */
static __always_inline int payload_copy(struct payload *payload, u64 offset, u64 wanted, void *to,
					const u64 room)
{
	for (int i = 0; offset - payload->piece_offset >= payload->piece.size; i++) {
		if (!payload->iovecs_left)
			return 0;
		if (i == IOVECS_PER_STEP)
			return -1;
		payload->piece_offset += payload->piece.size;
		if (bpf_probe_read_user(&payload->piece, sizeof(payload->piece),
					(void *)payload->iovecs))
			payload->iovecs_left = 1;
		payload->iovecs += sizeof(payload->piece);
		payload->iovecs_left--;
	}
	offset -= payload->piece_offset;
	if (wanted > payload->piece.size - offset)
		wanted = payload->piece.size - offset;
	OPAQUE(wanted);
	if (wanted > room)
		wanted = room;
	return bpf_probe_read_user(to, wanted, (void *)(payload->piece.base + offset)) ? 0 : wanted;
}
