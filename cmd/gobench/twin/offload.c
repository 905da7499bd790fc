// What an MPI program does in place of Append and Scatter.
#include "twin.h"

#include <stdlib.h>
#include <string.h>

enum { RECORD = 64, PACK = BURST * RECORD, LOG = TABLE_WORDS * 8, CHECK_EVERY = 64 };

// The log's tail follows its records in the window.
enum { TAIL = LOG };

static char *records, *pack;

static void prepare_append(void) {
	if (rank == ORIGIN) fill(records, PACK, seed);
	else *(uint64_t *)((char *)local + TAIL) = 0;
	MPI_Win_sync(win);
}

static MPI_Aint reserve(uint64_t bytes) {
	uint64_t at;
	MPI_Fetch_and_op(&bytes, &at, MPI_UINT64_T, TARGET, TAIL, MPI_SUM, win);
	MPI_Win_flush(TARGET, win);
	return at;
}

static void run_append(long steps) {
	for (long s = 0; rank == ORIGIN && s < steps; s++) {
		for (int i = 0; i < PACK; i += RECORD) MPI_Put(records + i, RECORD, MPI_BYTE, TARGET, reserve(RECORD), RECORD, MPI_BYTE, win);
		MPI_Win_flush(TARGET, win);
	}
}

static void run_append_batched(long steps) {
	for (long s = 0; rank == ORIGIN && s < steps; s++) {
		for (int i = 0; i < PACK; i += RECORD) memcpy(pack + i, records + i, RECORD);
		MPI_Put(pack, PACK, MPI_BYTE, TARGET, reserve(PACK), PACK, MPI_BYTE, win);
		MPI_Win_flush(TARGET, win);
	}
}

static void check_append(long steps) {
	MPI_Win_sync(win);
	if (rank != TARGET) return;
	require(*(uint64_t *)((char *)local + TAIL) == (uint64_t)steps * PACK, "wrong tail");
	for (long s = steps - 1; s >= 0; s -= CHECK_EVERY) expect((char *)local + s * PACK, PACK, seed);
}

static void close_append(void) {
	close_window();
	free(records);
	free(pack);
}

struct workload append(long unused) {
	records = allocate(PACK), pack = allocate(PACK);
	open_window(LOG + 64);
	return (struct workload){.ops = BURST, .limit = LOG / PACK, .prepare = prepare_append, .run = run_append, .check = check_append, .close = close_append};
}

struct workload append_batched(long unused) {
	struct workload w = append(unused);
	w.run = run_append_batched;
	return w;
}

// Steps take turns through BLOCKS blocks of BURST places, all of them distinct.
enum { BLOCKS = 1024 };

static int *places;
static uint64_t values[BURST];

// place is a permutation of the table's offsets.
static int place(uint32_t i) {
	for (int round = 0; round < 3; round++) {
		i = i * 0x9e3779b1 % TABLE_WORDS;
		i ^= i >> TABLE_BITS / 2;
	}
	return i;
}

static const int *block(long step) { return places + step % BLOCKS * BURST; }
static uint64_t first_value(long step) { return (seed << 40) + step * BURST; }

static void make_values(long step) {
	uint64_t first = first_value(step);
	for (int i = 0; i < BURST; i++) values[i] = first + i;
}

static void run_scatter(long steps) {
	for (long s = 0; rank == ORIGIN && s < steps; s++) {
		const int *at = block(s);
		make_values(s);
		for (int i = 0; i < BURST; i++) MPI_Put(&values[i], 1, MPI_UINT64_T, TARGET, 8 * at[i], 1, MPI_UINT64_T, win);
		MPI_Win_flush(TARGET, win);
	}
}

static void run_scatter_indexed(long steps) {
	for (long s = 0; rank == ORIGIN && s < steps; s++) {
		make_values(s);
		MPI_Datatype type;
		MPI_Type_create_indexed_block(BURST, 1, block(s), MPI_UINT64_T, &type);
		MPI_Type_commit(&type);
		MPI_Put(values, BURST, MPI_UINT64_T, TARGET, 0, 1, type, win);
		MPI_Win_flush(TARGET, win);
		MPI_Type_free(&type);
	}
}

static void check_scatter(long steps) {
	MPI_Win_sync(win);
	for (long s = steps > BLOCKS ? steps - BLOCKS : 0; rank == TARGET && s < steps; s++)
		for (int i = 0; i < BURST; i++) require(((uint64_t *)local)[block(s)[i]] == first_value(s) + i, "wrong data");
}

static void close_scatter(void) {
	close_window();
	free(places);
}

struct workload scatter(long unused) {
	places = allocate(BLOCKS * BURST * sizeof *places);
	for (int i = 0; i < BLOCKS * BURST; i++) places[i] = place(i);
	open_window(TABLE_WORDS * 8);
	return (struct workload){.ops = BURST, .run = run_scatter, .check = check_scatter, .close = close_scatter};
}

struct workload scatter_indexed(long unused) {
	struct workload w = scatter(unused);
	w.run = run_scatter_indexed;
	return w;
}
