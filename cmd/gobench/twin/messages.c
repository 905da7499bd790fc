// The cases of messages.
#include "twin.h"

#include <pthread.h>
#include <stdlib.h>

// IN_FLIGHT is the number of messages between two acknowledgements.
enum { IN_FLIGHT = 64 };

static int size;
static char *out, *in;

static void open_buffers(long bytes) {
	size = bytes;
	out = allocate(bytes);
	in = allocate(bytes);
}

static void close_buffers(void) {
	free(out);
	free(in);
}

static void prepare_pingpong(void) { fill(out, size, 2 * seed + rank); }
static void check_pingpong(long steps) { expect(in, size, 2 * seed + 1 - rank); }

static void run_pingpong(long steps) {
	for (long s = 0; s < steps; s++) {
		if (rank == ORIGIN) MPI_Send(out, size, MPI_BYTE, TARGET, 0, measured);
		MPI_Recv(in, size, MPI_BYTE, 1 - rank, 0, measured, MPI_STATUS_IGNORE);
		if (rank == TARGET) MPI_Send(out, size, MPI_BYTE, ORIGIN, 0, measured);
	}
}

struct workload pingpong(long bytes) {
	open_buffers(bytes);
	return (struct workload){.ops = 2, .prepare = prepare_pingpong, .run = run_pingpong, .check = check_pingpong, .close = close_buffers};
}

// A lane is one thread's stream of messages.
static struct lane {
	char *buf;
	MPI_Comm comm;
	int tag;
	long steps;
	pthread_t thread;
} *lanes;
static int lane_count;

static void *run_lane(void *arg) {
	const struct lane *l = arg;
	MPI_Request reqs[IN_FLIGHT];
	for (long s = 0; s < l->steps; s++) {
		if (rank == ORIGIN) {
			for (size_t i = 0; i < IN_FLIGHT; i++) MPI_Isend(l->buf + i * size, size, MPI_BYTE, TARGET, l->tag, l->comm, &reqs[i]);
			MPI_Waitall(IN_FLIGHT, reqs, MPI_STATUSES_IGNORE);
			MPI_Recv(NULL, 0, MPI_BYTE, TARGET, l->tag, l->comm, MPI_STATUS_IGNORE);
		} else {
			for (size_t i = 0; i < IN_FLIGHT; i++) MPI_Irecv(l->buf + i * size, size, MPI_BYTE, ORIGIN, l->tag, l->comm, &reqs[i]);
			MPI_Waitall(IN_FLIGHT, reqs, MPI_STATUSES_IGNORE);
			MPI_Send(NULL, 0, MPI_BYTE, ORIGIN, l->tag, l->comm);
		}
	}
	return NULL;
}

static void run_stream(long steps) {
	for (int i = 0; i < lane_count; i++) lanes[i].steps = steps;
	for (int i = 1; i < lane_count; i++)
		require(pthread_create(&lanes[i].thread, NULL, run_lane, &lanes[i]) == 0, "cannot start a thread");
	run_lane(&lanes[0]);
	for (int i = 1; i < lane_count; i++) pthread_join(lanes[i].thread, NULL);
}

static void prepare_stream(void) {
	for (int i = 0; rank == ORIGIN && i < lane_count; i++) fill(lanes[i].buf, (size_t)IN_FLIGHT * size, seed * lane_count + i);
}

static void check_stream(long steps) {
	for (int i = 0; rank == TARGET && i < lane_count; i++) expect(lanes[i].buf, (size_t)IN_FLIGHT * size, seed * lane_count + i);
}

static void close_stream(void) {
	for (int i = 0; i < lane_count; i++) {
		if (lanes[i].comm != MPI_COMM_WORLD) MPI_Comm_free(&lanes[i].comm);
		free(lanes[i].buf);
	}
	free(lanes);
}

static struct workload stream(long bytes, long count, bool own_comms) {
	size = bytes, lane_count = count;
	lanes = allocate(count * sizeof *lanes);
	for (int i = 0; i < count; i++) {
		lanes[i] = (struct lane){.buf = allocate(IN_FLIGHT * bytes), .comm = MPI_COMM_WORLD, .tag = i};
		if (own_comms) MPI_Comm_dup(MPI_COMM_WORLD, &lanes[i].comm);
	}
	return (struct workload){.ops = IN_FLIGHT * count, .prepare = prepare_stream, .run = run_stream, .check = check_stream, .close = close_stream};
}

struct workload msgrate(long bytes) { return stream(bytes, 1, false); }
struct workload bandwidth(long bytes) { return stream(bytes, 1, false); }
struct workload threads(long count) { return stream(8, count, false); }
struct workload threads_comms(long count) { return stream(8, count, true); }

static void run_idle(long steps) {
	if (rank == ORIGIN) {
		pause_for(5 * duration);
		MPI_Send(out, size, MPI_BYTE, TARGET, 0, MPI_COMM_WORLD);
	} else {
		MPI_Recv(in, size, MPI_BYTE, ORIGIN, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
	}
}

static void check_idle(long steps) {
	if (rank == TARGET) check_pingpong(steps);
}

struct workload idle(long unused) {
	open_buffers(8);
	return (struct workload){.ops = 1, .once = true, .prepare = prepare_pingpong, .run = run_idle, .check = check_idle, .close = close_buffers};
}
