/* Indirect functions: one that always picks its own version, and one that may pick a stranger's. */
typedef int (*version)(void);

version outside_version;

static int own_version(void)
{
	return 1;
}

static __attribute__((used)) version pick_own(void)
{
	return own_version;
}

static __attribute__((used)) version prefer_outside(void)
{
	return outside_version ?: own_version;
}

int always_own(void) __attribute__((ifunc("pick_own")));
int maybe_outside(void) __attribute__((ifunc("prefer_outside")));
