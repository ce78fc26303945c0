/* Containers' names, from the files that Docker, containerd, CRI-O, podman and the kubelet keep. */
#pragma once

#include <stdint.h>

/*
 * NAME or NAMESPACE/POD/CONTAINER, printable, for the caller to free; or NULL. A pod's sandbox is
 * the container POD. With a uid other than 0, only that user's own files are believed.
 */
char *containers__find_name(const char *id, uint32_t uid);
