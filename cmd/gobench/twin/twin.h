// The C twin of gobench: the same cases, written against MPI. cmd/gobench/README.md has the method.
#ifndef TWIN_H
#define TWIN_H

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { ORIGIN = 0, TARGET = 1, BYSTANDER = 2 };

// BURST is the number of appends, scattered values or random updates in one step.
enum { BURST = 1024 };

// TABLE_WORDS makes 32 MiB, the size of the windows and tables that steps of a BURST work on.
enum { TABLE_BITS = 22, TABLE_WORDS = 1 << TABLE_BITS };

// A workload is a case that has been set up. Every rank calls each of its functions.
// Work is done in batches of steps, and only run is timed.
struct workload {
	long ops;     // operations in one step
	long limit;   // the most steps in a batch, or 0
	bool once;    // one step is the whole measurement
	bool slowest; // a batch takes the longest of the ranks' times, since ORIGIN may finish ahead of the others
	double lead;  // seconds that ORIGIN sleeps before it starts the clock
	void (*prepare)(void);
	void (*run)(long steps);
	void (*check)(long steps);
	void (*close)(void);
};

// A setup makes a workload from the number after the case's name.
typedef struct workload setup(long param);

setup pingpong, msgrate, bandwidth, threads, threads_comms, idle;
setup barrier, bcast, allreduce, iallreduce, allgather, alltoall, alltoallv, gatherv, scatterv;
setup put, get, get_local, fetchadd, fetchadd_local, busy;
setup append, append_batched, scatter, scatter_indexed, gups;
setup halo_faces, halo_corners, halo_open;

extern int rank, ranks;
// measured holds the ranks that take part in the measurement, which are all but a bystander.
extern MPI_Comm measured;
// duration is the time to measure for, in seconds.
extern double duration;
// seed differs from batch to batch, so that stale data fails a check.
extern uint64_t seed;

// require ends the job, naming what was wrong, unless ok.
void require(bool ok, const char *what);
void pause_for(double seconds);
// allocate returns memory that is zeroed, page-aligned and touched.
void *allocate(size_t bytes);

// word is word i of the pattern with a given key.
static inline uint64_t word(uint64_t key, uint64_t i) {
	return key * 0xbf58476d1ce4e5b9 + (i + 1) * 0x9e3779b97f4a7c15;
}
void fill(void *buf, size_t bytes, uint64_t key);
void expect(const void *buf, size_t bytes, uint64_t key);

// The open window, and this rank's part of it. Only TARGET has any memory in it.
extern MPI_Win win;
extern void *local;
void open_window(size_t bytes);
void close_window(void);

#endif
