/* Strict parsers: the whole text must be the value. Each returns 0, -EINVAL or -ERANGE. */
#pragma once

#include <stdint.h>

/* Decimal, or hexadecimal after "0x". A leading zero does not mean octal. */
int parse__u64(const char *text, uint64_t *ret_value);
int parse__i64(const char *text, int64_t *ret_value);

/* A decimal number of seconds, such as "30" or "0.5", or of ms, s, m, h or d, such as "5m". */
int parse__duration_ns(const char *text, uint64_t *ret_ns);
