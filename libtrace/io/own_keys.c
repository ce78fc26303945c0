#include "libtrace/io/own_keys.h"

#include <string.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/base/text.h"

static const char snapshot_keys[] =
	" aborted blame buckets cause comm count data end errors errors_seen fixed_labels"
	" group_by holder host le lost maybe_pending pending schema start tool ts unjudged"
	" untimed val_type variant watched ";

static const char other_keys[] =
	" access args argv began_before bytes cgroup command core_dumped counts cpu disk ending"
	" errnos error event events exit_code failed fd file_mode filter flags function ip kind kinds"
	" label labels laddr limit_of lport messages name netns next op open overflow path"
	" pattern pcomm peer peer_pid pid pidns port ppid prev_comm prev_stack prev_tid probe"
	" protocol quantile raddr remark resource retransmits rport rx_bytes saturation"
	" sector segments seq service signal skipped socket stack stands_for state status"
	" still_waiting syscall tcp_role thread threads tid time top top_services trend truncated"
	" tx_bytes uid unit unknown until utilization value waits waker waker_pid waker_tid"
	" where ";

static bool is_among(const char *keys, const char *name)
{
	OWNED_MEM char *word = mem__printf(" %s ", name);

	return strstr(keys, word);
}

bool own_keys__in_snapshots(const char *name)
{
	return is_among(snapshot_keys, name) || text__ends_with(name, "_ns");
}

bool own_keys__anywhere(const char *name)
{
	return own_keys__in_snapshots(name) || is_among(other_keys, name);
}
