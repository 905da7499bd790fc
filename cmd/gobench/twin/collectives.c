// The cases of collectives, for any number of ranks.
#include "twin.h"

#include <limits.h>
#include <stdlib.h>

// The shape of a collective's blocks. SHARED says that all receivers get the same block from a sender.
enum shape { PLAIN, SHARED, UNEVEN };

static int size;
static enum shape shape;
static void (*call)(void);

// Block i of out is for rank i, and block i of in is from rank i.
static struct blocks {
	char *buf;
	int count, *lengths, *starts;
} out, in;

// Uneven blocks spread evenly around size, within half of it. They differ by whole words, so small blocks stay equal.
static int block_length(int peer) {
	return shape == UNEVEN ? size + (2 * ((rank + peer) % ranks) - (ranks - 1)) * (size / (16 * ranks) * 8) : size;
}

static struct blocks open_blocks(int count) {
	struct blocks b = {.count = count, .lengths = allocate(ranks * sizeof(int)), .starts = allocate(ranks * sizeof(int))};
	long total = 0;
	for (int i = 0; i < count; i++) {
		require(total <= INT_MAX, "the blocks are too large for MPI's displacements");
		b.starts[i] = total;
		total += b.lengths[i] = block_length(i);
	}
	b.buf = allocate(total);
	return b;
}

static void close_blocks(struct blocks b) {
	free(b.buf);
	free(b.lengths);
	free(b.starts);
}

static void close_collective(void) {
	close_blocks(out);
	close_blocks(in);
}

static void run_collective(long steps) {
	for (long s = 0; s < steps; s++) call();
}

// The key differs from block to block, so that one in the wrong place fails the check.
static uint64_t key(int from, int to) { return (seed * ranks + from) * ranks + (shape == SHARED ? 0 : to); }

static void prepare_blocks(void) {
	for (int to = 0; to < out.count; to++) fill(out.buf + out.starts[to], out.lengths[to], key(rank, to));
}

static void check_blocks(long steps) {
	for (int from = 0; from < in.count; from++) expect(in.buf + in.starts[from], in.lengths[from], key(from, rank));
}

static struct workload collective(void (*step)(void), long bytes, int sends, int receives, enum shape of_blocks) {
	call = step, size = bytes, shape = of_blocks;
	out = open_blocks(sends), in = open_blocks(receives);
	return (struct workload){.ops = 1, .slowest = true, .prepare = prepare_blocks, .run = run_collective, .check = check_blocks, .close = close_collective};
}

static void call_barrier(void) { MPI_Barrier(MPI_COMM_WORLD); }
static void call_bcast(void) { MPI_Bcast(rank == ORIGIN ? out.buf : in.buf, size, MPI_BYTE, ORIGIN, MPI_COMM_WORLD); }
static void call_allgather(void) { MPI_Allgather(out.buf, size, MPI_BYTE, in.buf, size, MPI_BYTE, MPI_COMM_WORLD); }
static void call_alltoall(void) { MPI_Alltoall(out.buf, size, MPI_BYTE, in.buf, size, MPI_BYTE, MPI_COMM_WORLD); }

static void call_alltoallv(void) {
	MPI_Alltoallv(out.buf, out.lengths, out.starts, MPI_BYTE, in.buf, in.lengths, in.starts, MPI_BYTE, MPI_COMM_WORLD);
}

static void call_gatherv(void) {
	MPI_Gatherv(out.buf, out.lengths[0], MPI_BYTE, in.buf, in.lengths, in.starts, MPI_BYTE, ORIGIN, MPI_COMM_WORLD);
}

static void call_scatterv(void) {
	MPI_Scatterv(out.buf, out.lengths, out.starts, MPI_BYTE, in.buf, in.lengths[0], MPI_BYTE, ORIGIN, MPI_COMM_WORLD);
}

static int at_root(int count) { return rank == ORIGIN ? count : 0; }

struct workload barrier(long unused) { return collective(call_barrier, 0, 0, 0, PLAIN); }
struct workload bcast(long bytes) { return collective(call_bcast, bytes, at_root(1), 1 - at_root(1), SHARED); }
struct workload allgather(long bytes) { return collective(call_allgather, bytes, 1, ranks, SHARED); }
struct workload alltoall(long bytes) { return collective(call_alltoall, bytes, ranks, ranks, PLAIN); }
struct workload alltoallv(long bytes) { return collective(call_alltoallv, bytes, ranks, ranks, UNEVEN); }
struct workload gatherv(long bytes) { return collective(call_gatherv, bytes, 1, at_root(ranks), UNEVEN); }
struct workload scatterv(long bytes) { return collective(call_scatterv, bytes, at_root(ranks), 1, UNEVEN); }

// A sum is of doubles, or of bytes if the size is no multiple of 8.
static bool of_doubles(void) { return size % 8 == 0; }
static int terms(void) { return of_doubles() ? size / 8 : size; }
static MPI_Datatype term_type(void) { return of_doubles() ? MPI_DOUBLE : MPI_UINT8_T; }
// Terms are small, since some MPIs saturate a sum of bytes where others wrap.
static uint64_t term(int i) { return (seed + i) % 23; }

static void prepare_sum(void) {
	for (int i = 0; i < terms(); i++) {
		if (of_doubles()) ((double *)out.buf)[i] = term(i) + rank;
		else ((uint8_t *)out.buf)[i] = term(i) + rank;
	}
}

static void check_sum(long steps) {
	for (int i = 0; i < terms(); i++) {
		uint64_t sum = term(i) * ranks + ranks * (ranks - 1) / 2;
		require(of_doubles() ? ((double *)in.buf)[i] == sum : ((uint8_t *)in.buf)[i] == (uint8_t)sum, "wrong sum");
	}
}

static struct workload reduction(void (*step)(void), long bytes) {
	struct workload w = collective(step, bytes, 1, 1, PLAIN);
	w.prepare = prepare_sum, w.check = check_sum;
	return w;
}

static void call_allreduce(void) { MPI_Allreduce(out.buf, in.buf, terms(), term_type(), MPI_SUM, MPI_COMM_WORLD); }

static void call_iallreduce(void) {
	MPI_Request request;
	MPI_Iallreduce(out.buf, in.buf, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD, &request);
	MPI_Wait(&request, MPI_STATUS_IGNORE);
}

struct workload allreduce(long bytes) { return reduction(call_allreduce, bytes); }
struct workload iallreduce(long unused) { return reduction(call_iallreduce, sizeof(double)); }
