/* The memory that processes allocate and hold: by their calls, or past the budget by their faults.
 */
#include "bpf/lib/leak/allocator_calls.bpf.h"
#include "bpf/lib/leak/mapping_calls.bpf.h"
#include "bpf/lib/leak/resident_pages.bpf.h"
#include "bpf/lib/probe/follow.bpf.h"
#include "bpf/lib/probe/heirs.bpf.h"
