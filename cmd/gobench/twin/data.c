// Buffers, the patterns that fill them, and failing.
#include "twin.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

void require(bool ok, const char *what) {
	if (ok) return;
	fprintf(stderr, "twin: rank %d: %s\n", rank, what);
	MPI_Abort(MPI_COMM_WORLD, 1);
	exit(1);
}

void pause_for(double seconds) {
	struct timespec t = {(time_t)seconds, (long)((seconds - (time_t)seconds) * 1e9)};
	while (nanosleep(&t, &t) != 0) continue;
}

void *allocate(size_t bytes) {
	void *buf;
	require(posix_memalign(&buf, 4096, bytes ? bytes : 1) == 0, "out of memory");
	return memset(buf, 0, bytes);
}

void fill(void *buf, size_t bytes, uint64_t key) {
	size_t n = bytes / 8;
	for (size_t i = 0; i < n; i++) ((uint64_t *)buf)[i] = word(key, i);
	uint64_t last = word(key, n);
	memcpy((uint64_t *)buf + n, &last, bytes % 8);
}

void expect(const void *buf, size_t bytes, uint64_t key) {
	size_t n = bytes / 8;
	uint64_t wrong = 0, last = word(key, n);
	for (size_t i = 0; i < n; i++) wrong |= ((const uint64_t *)buf)[i] ^ word(key, i);
	require(!wrong && memcmp((const uint64_t *)buf + n, &last, bytes % 8) == 0, "wrong data");
}
