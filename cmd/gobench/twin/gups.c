// HPCC RandomAccess on two ranks, by buckets and MPI_Alltoallv.
#include "twin.h"

#include <stdlib.h>

static uint64_t *table;

static uint64_t first_update(int of_rank) { return word(seed, of_rank) | 1; }
static uint64_t next_update(uint64_t v) { return v << 1 ^ ((int64_t)v >> 63 & 7); }
static int owner(uint64_t v) { return v >> TABLE_BITS & 1; }

static void run_gups(long steps) {
	static uint64_t buckets[2 * BURST], received[2 * BURST];
	const int starts[2] = {0, BURST};
	uint64_t v = first_update(rank);
	for (long s = 0; s < steps; s++) {
		int counts[2] = {0, 0}, incoming[2];
		for (int i = 0; i < BURST; i++) {
			v = next_update(v);
			buckets[owner(v) * BURST + counts[owner(v)]++] = v;
		}
		MPI_Alltoall(counts, 1, MPI_INT, incoming, 1, MPI_INT, MPI_COMM_WORLD);
		const int offsets[2] = {0, incoming[0]};
		MPI_Alltoallv(buckets, counts, starts, MPI_UINT64_T, received, incoming, offsets, MPI_UINT64_T, MPI_COMM_WORLD);
		for (int i = 0; i < incoming[0] + incoming[1]; i++) table[received[i] % TABLE_WORDS] ^= received[i];
	}
	MPI_Barrier(MPI_COMM_WORLD);
}

// Applying every update again must bring the table back to where it began.
static void check_gups(long steps) {
	for (int r = 0; r < ranks; r++) {
		uint64_t v = first_update(r);
		for (long i = 0; i < steps * BURST; i++) {
			v = next_update(v);
			table[v % TABLE_WORDS] ^= owner(v) == rank ? v : 0;
		}
	}
	expect(table, TABLE_WORDS * 8, 0);
}

static void close_gups(void) { free(table); }

struct workload gups(long unused) {
	table = allocate(TABLE_WORDS * 8);
	fill(table, TABLE_WORDS * 8, 0);
	return (struct workload){.ops = 2 * BURST, .run = run_gups, .check = check_gups, .close = close_gups};
}
