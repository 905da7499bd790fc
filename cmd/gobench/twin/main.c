// Usage: twin [-m] [-t DIRECTORY] SECONDS PATIENCE CASE[:NUMBER]...
// Each case is measured for SECONDS. A rank dies if a case takes more than PATIENCE seconds.
// With -t, further cases come from the named pipes in DIRECTORY. -m says that they need MPI_THREAD_MULTIPLE.
#include "twin.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

int rank, ranks;
MPI_Comm measured;
double duration;
uint64_t seed;

static const struct {
	const char *name;
	setup *setup;
	long param; // the default
	bool any_ranks;
} cases[] = {
	{"pingpong", pingpong, 8},
	{"msgrate", msgrate, 8},
	{"bandwidth", bandwidth, 1 << 20},
	{"threads", threads, 4},
	{"threads-comms", threads_comms, 4},
	{"barrier", barrier, 0, true},
	{"bcast", bcast, 8, true},
	{"allreduce", allreduce, 8, true},
	{"iallreduce", iallreduce, 0, true},
	{"allgather", allgather, 8, true},
	{"alltoall", alltoall, 8, true},
	{"alltoallv", alltoallv, 8, true},
	{"gatherv", gatherv, 8, true},
	{"scatterv", scatterv, 8, true},
	{"idle", idle, 0},
	{"put", put, 8},
	{"get", get, 8},
	{"get-local", get_local, 8},
	{"fetchadd", fetchadd, 0},
	{"fetchadd-local", fetchadd_local, 0},
	{"busy", busy, 0},
	{"append", append, 0},
	{"append-batched", append_batched, 0},
	{"scatter", scatter, 0},
	{"scatter-indexed", scatter_indexed, 0},
	{"gups", gups, 0},
	{"halo-faces", halo_faces, 128},
	{"halo-corners", halo_corners, 128},
	{"halo-open", halo_open, 128},
};

struct tally {
	long steps;
	double seconds, cpu;
};

static double read_clock(clockid_t clock) {
	struct timespec t;
	clock_gettime(clock, &t);
	return t.tv_sec + t.tv_nsec * 1e-9;
}

static void batch(const struct workload *w, long steps, struct tally *t) {
	seed++;
	if (w->prepare) w->prepare();
	MPI_Barrier(measured);
	double cpu = read_clock(CLOCK_PROCESS_CPUTIME_ID);
	if (rank == ORIGIN && w->lead > 0) pause_for(w->lead);
	double start = read_clock(CLOCK_MONOTONIC);
	w->run(steps);
	double seconds = read_clock(CLOCK_MONOTONIC) - start;
	// Either call keeps the checks from taking a core from a rank whose clock still runs.
	// A target serves one-sided operations from inside the barrier.
	if (w->slowest) MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, measured);
	else MPI_Barrier(measured);
	t->seconds += seconds;
	t->cpu += read_clock(CLOCK_PROCESS_CPUTIME_ID) - cpu;
	t->steps += steps;
	w->check(steps);
}

// phase runs batches for about the given time. last is the latest batch, which sizes the next.
static struct tally phase(const struct workload *w, double seconds, struct tally *last) {
	struct tally t = {0};
	for (;;) {
		long steps = 0;
		if (rank == ORIGIN && (t.steps == 0 || t.seconds < 0.9 * seconds)) {
			double fit = last->steps ? (seconds - t.seconds) / last->seconds * last->steps : 1;
			steps = fit < 10.0 * last->steps ? (long)fit : 10 * last->steps;
			if (w->limit && steps > w->limit) steps = w->limit;
			if (steps < 1) steps = 1;
		}
		MPI_Bcast(&steps, 1, MPI_LONG, ORIGIN, measured);
		if (steps == 0) return t;
		*last = (struct tally){0};
		batch(w, steps, last);
		t.steps += steps, t.seconds += last->seconds, t.cpu += last->cpu;
	}
}

static void measure(const char *spec, struct workload w) {
	struct tally t = {0}, last = {0};
	if (w.once) {
		batch(&w, 1, &t);
	} else {
		phase(&w, duration / 8, &last);
		t = phase(&w, duration, &last);
	}
	if (w.close) w.close();
	// This also keeps the line back until every rank's last check has passed.
	double mine = rank == TARGET ? t.cpu : 0, cpu;
	MPI_Allreduce(&mine, &cpu, 1, MPI_DOUBLE, MPI_SUM, measured);
	if (rank == ORIGIN) printf("case=%s ops=%ld seconds=%g target_cpu=%g\n", spec, t.steps * w.ops, t.seconds, cpu);
}

static void memory(void) {
	MPI_Barrier(MPI_COMM_WORLD);
	pause_for(duration);
	long pages, most;
	FILE *f = fopen("/proc/self/statm", "r");
	require(f && fscanf(f, "%*s %ld", &pages) == 1, "cannot read /proc/self/statm");
	fclose(f);
	MPI_Allreduce(&pages, &most, 1, MPI_LONG, MPI_MAX, MPI_COMM_WORLD);
	if (rank == ORIGIN) printf("case=memory resident=%ld\n", most * sysconf(_SC_PAGESIZE));
}

// mixed measures pingpong once both ranks have exchanged a message with the bystander, which then has nothing to do.
static void mixed(void) {
	require(ranks == 3, "the case needs three ranks");
	MPI_Comm_split(MPI_COMM_WORLD, rank == BYSTANDER, 0, &measured);
	if (rank == BYSTANDER) {
		// It ends on a receive, since a send might need further calls to go out.
		for (int peer = ORIGIN; peer <= TARGET; peer++) {
			MPI_Send(NULL, 0, MPI_BYTE, peer, 0, MPI_COMM_WORLD);
			MPI_Recv(NULL, 0, MPI_BYTE, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
		}
	} else {
		MPI_Recv(NULL, 0, MPI_BYTE, BYSTANDER, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
		MPI_Send(NULL, 0, MPI_BYTE, BYSTANDER, 0, MPI_COMM_WORLD);
		measure("mixed", pingpong(8));
	}
	MPI_Comm_free(&measured);
	measured = MPI_COMM_WORLD;
}

static void run_case(const char *spec) {
	if (strcmp(spec, "startup") == 0) {
		if (rank == ORIGIN) puts("case=startup");
		return;
	}
	if (strcmp(spec, "memory") == 0) {
		memory();
		return;
	}
	if (strcmp(spec, "mixed") == 0) {
		mixed();
		return;
	}
	size_t length = strcspn(spec, ":");
	for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
		if (strlen(cases[i].name) != length || strncmp(cases[i].name, spec, length) != 0) continue;
		long param = spec[length] ? atol(spec + length + 1) : cases[i].param;
		require(!spec[length] || (param > 0 && param <= 1 << 30), "the number after a case is out of range");
		require(ranks == 2 || cases[i].any_ranks, "the case needs two ranks");
		measure(spec, cases[i].setup(param));
		return;
	}
	require(false, "unknown case");
}

static unsigned patience;

static void run_in_time(const char *spec) {
	alarm(patience);
	run_case(spec);
	fflush(stdout);
}

// take_turns runs a case for each line "CASE SECONDS" in this rank's pipe. Between them the rank sleeps in the read.
static void take_turns(const char *directory) {
	char path[PATH_MAX], spec[64];
	snprintf(path, sizeof path, "%s/%d", directory, rank);
	FILE *turns = fopen(path, "r");
	require(turns, "cannot open the pipe of turns");
	alarm(0);
	while (fscanf(turns, "%63s %lf", spec, &duration) == 2) {
		run_in_time(spec);
		alarm(0);
	}
	alarm(patience);
	fclose(turns);
}

static int usage(void) {
	fputs("usage: twin [-m] [-t DIRECTORY] SECONDS PATIENCE CASE[:NUMBER]...\n", stderr);
	return 2;
}

int main(int argc, char **argv) {
	// Thread safety slows an MPI down, so only a job that needs it asks for it.
	int wanted = MPI_THREAD_SINGLE, provided, option;
	const char *directory = NULL;
	while ((option = getopt(argc, argv, "mt:")) != -1) {
		if (option == 'm') wanted = MPI_THREAD_MULTIPLE;
		else if (option == 't') directory = optarg;
		else return usage();
	}
	argc -= optind, argv += optind;
	if (argc < 3 || atof(argv[0]) <= 0 || atoi(argv[1]) <= 0) return usage();
	duration = atof(argv[0]);
	patience = atoi(argv[1]);
	alarm(patience);

	for (int i = 2; i < argc; i++)
		if (strncmp(argv[i], "threads", strlen("threads")) == 0) wanted = MPI_THREAD_MULTIPLE;
	MPI_Init_thread(NULL, NULL, wanted, &provided);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	measured = MPI_COMM_WORLD;
	require(provided >= wanted, "no MPI_THREAD_MULTIPLE");

	for (int i = 2; i < argc; i++) run_in_time(argv[i]);
	if (directory) take_turns(directory);
	MPI_Finalize();
	return 0;
}
