/* Bytes by their offset: from memory, or from a file of which only a few pages are held. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct byte_source;

/* The data must outlast the source. */
struct byte_source *byte_source__of_memory(const void *data, size_t size);
/* Takes over the descriptor. NULL if it is not open. */
struct byte_source *byte_source__of_file(int fd);
void byte_source__free(struct byte_source *source);

/* Maps the whole file, if it allows that. An ordinary one's pages would count as our memory. */
void byte_source__try_mapping(struct byte_source *source);

size_t byte_source__size(const struct byte_source *source);
bool byte_source__is_in_memory(const struct byte_source *source);
/* Good until the next call. NULL unless all of them are there. */
const void *byte_source__at(struct byte_source *source, size_t offset, size_t size);
