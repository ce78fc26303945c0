/* Numbers for people to read. Each returns its text by value, for use within one expression. */
#pragma once

struct quantity {
	char text[48];
};

/* Such as "1,234,567" or "0.25". */
struct quantity quantity__count(double count);
/* Three digits and a unit, such as "1.25 ms". */
struct quantity quantity__duration(double ns);
/* Three digits, such as "0.0312" or "1,200". */
struct quantity quantity__rounded(double value);
/* Such as "12.50%". A part that is not 0 never shows as 0. */
struct quantity quantity__share(double part, double whole);
