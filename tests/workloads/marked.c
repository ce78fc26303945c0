// flags: -fno-pie -no-pie
/* USDT probes with each kind of operand. Each line of input fires them. */
#include <math.h>
#include <stdio.h>

#ifdef __x86_64__
#define STAP_SDT_ARG_CONSTRAINT g
#endif
#include <sys/sdt.h>

long table[4];
__thread long own;
__thread int own_table[4];
static volatile long last = 3;

static __attribute__((noinline)) void fire(long i, const double *price, const float *share)
{
	DTRACE_PROBE3(shop, indexed, table[i], table[2], i);
	DTRACE_PROBE3(shop, per_thread, own, own_table[i], own_table[1]);
	DTRACE_PROBE2(shop, floating, *price, *share);
	DTRACE_PROBE9(shop, wide, 1, 2, 3, 4, 5, 6, 7, 8, 9);
}

#undef STAP_SDT_ARG_CONSTRAINT
#ifdef __x86_64__
#define STAP_SDT_ARG_CONSTRAINT nx
#else
#define STAP_SDT_ARG_CONSTRAINT nw
#endif

int main(void)
{
	static const double prices[] = { 2.5, -0.1, 1e300, NAN };
	static const float shares[] = { 0.1F, -3, 0, INFINITY };
	char line[64];

	while (puts(""), fflush(stdout), fgets(line, sizeof(line), stdin)) {
		own = -44;
		for (int i = 0; i <= last; i++) {
			table[i] = 11L * (i + 1);
			own_table[i] = -i;
		}
		/* A probe cannot read a page that the program has not touched. */
		for (long i = 0; i <= last; i++) {
			double price = *(const volatile double *)&prices[i];
			float share = *(const volatile float *)&shares[i];

			fire(i, &price, &share);
		}
		DTRACE_PROBE2(shop, in_register, last * 0.5, 7);
	}
	return 0;
}
