// The window that all one-sided cases use, and the cases of single operations.
#include "twin.h"

#include <stdlib.h>
#include <time.h>

MPI_Win win;
void *local;

void open_window(size_t bytes) {
	// These promises let an MPI use its fastest atomics.
	MPI_Info info;
	MPI_Info_create(&info);
	MPI_Info_set(info, "accumulate_ordering", "none");
	MPI_Info_set(info, "accumulate_ops", "same_op");
	MPI_Info_set(info, "acc_single_intrinsic", "true");
	MPI_Info_set(info, "same_disp_unit", "true");
	MPI_Win_allocate(rank == TARGET ? bytes : 0, 1, info, MPI_COMM_WORLD, &local, &win);
	MPI_Info_free(&info);
	MPI_Win_lock_all(MPI_MODE_NOCHECK, win);
	if (rank == ORIGIN) {
		// Zeroing from here touches the pages, in this rank's mapping too if it has one.
		void *zeros = allocate(bytes);
		MPI_Put(zeros, bytes, MPI_BYTE, TARGET, 0, bytes, MPI_BYTE, win);
		MPI_Win_flush(TARGET, win);
		free(zeros);
	}
	MPI_Barrier(MPI_COMM_WORLD);
}

void close_window(void) {
	MPI_Win_unlock_all(win);
	MPI_Win_free(&win);
}

static int size;
static char *buf;
// complete waits for an operation that returns data. Either kind of flush may be the faster.
static int (*complete)(int, MPI_Win);

static void open_transfer(long bytes) {
	size = bytes;
	buf = allocate(bytes);
	open_window(bytes);
}

static void close_transfer(void) {
	close_window();
	free(buf);
}

static void prepare_put(void) {
	if (rank == ORIGIN) fill(buf, size, seed);
}

static void run_put(long steps) {
	for (long s = 0; rank == ORIGIN && s < steps; s++) {
		MPI_Put(buf, size, MPI_BYTE, TARGET, 0, size, MPI_BYTE, win);
		MPI_Win_flush(TARGET, win);
	}
}

static void check_put(long steps) {
	MPI_Win_sync(win);
	if (rank == TARGET) expect(local, size, seed);
}

struct workload put(long bytes) {
	open_transfer(bytes);
	return (struct workload){.ops = 1, .prepare = prepare_put, .run = run_put, .check = check_put, .close = close_transfer};
}

static void prepare_get(void) {
	if (rank == TARGET) fill(local, size, seed);
	MPI_Win_sync(win);
}

static void run_get(long steps) {
	for (long s = 0; rank == ORIGIN && s < steps; s++) {
		MPI_Get(buf, size, MPI_BYTE, TARGET, 0, size, MPI_BYTE, win);
		complete(TARGET, win);
	}
}

static void check_get(long steps) {
	if (rank == ORIGIN) expect(buf, size, seed);
}

struct workload get(long bytes) {
	open_transfer(bytes);
	complete = MPI_Win_flush;
	return (struct workload){.ops = 1, .prepare = prepare_get, .run = run_get, .check = check_get, .close = close_transfer};
}

struct workload get_local(long bytes) {
	struct workload w = get(bytes);
	complete = MPI_Win_flush_local;
	return w;
}

// added is what the counter held before this batch, and fetched is the last value seen in it.
static uint64_t added, fetched;

static void run_fetchadd(long steps) {
	const uint64_t one = 1;
	for (long s = 0; rank == ORIGIN && s < steps; s++) {
		MPI_Fetch_and_op(&one, &fetched, MPI_UINT64_T, TARGET, 0, MPI_SUM, win);
		complete(TARGET, win);
	}
}

static void check_fetchadd(long steps) {
	added += steps;
	MPI_Win_sync(win);
	require((rank == ORIGIN ? fetched + 1 : *(uint64_t *)local) == added, "wrong count");
}

struct workload fetchadd(long unused) {
	open_window(8);
	added = 0, complete = MPI_Win_flush;
	return (struct workload){.ops = 1, .run = run_fetchadd, .check = check_fetchadd, .close = close_window};
}

struct workload fetchadd_local(long unused) {
	struct workload w = fetchadd(unused);
	complete = MPI_Win_flush_local;
	return w;
}

static void run_busy(long steps) {
	run_fetchadd(steps);
	if (rank != TARGET) return;
	struct timespec start, now;
	clock_gettime(CLOCK_MONOTONIC, &start);
	do clock_gettime(CLOCK_MONOTONIC, &now);
	while (now.tv_sec - start.tv_sec + (now.tv_nsec - start.tv_nsec) * 1e-9 < duration);
}

struct workload busy(long unused) {
	enum { WARM_UP = 16 };
	struct workload w = fetchadd(unused);
	run_fetchadd(WARM_UP);
	added = WARM_UP;
	w.once = true, w.lead = duration / 20, w.run = run_busy;
	return w;
}
