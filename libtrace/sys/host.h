#pragma once

/* What hostname(1) printed at the first call, so that all of a run's reports agree. */
const char *host__name(void);
