// The halo exchange of a cube on each rank of a 2x1x1 grid.
#include "exchange.h"
#include "twin.h"

#include <stdlib.h>

// UNFILLED is in every ghost cell before a batch, and in no inner cell.
enum { UNFILLED = -1 };

static struct exchange exchange;
static double *cells;
static int side;
static bool periodic, corners;

// want returns what a cell holds before or after an exchange.
static double want(const int at[3], bool exchanged) {
	int owner = rank, outside = 0, index = 0;
	for (int d = 0; d < 3; d++) {
		int x = at[d];
		if (x == 0 || x > side) {
			bool faces_peer = d == 0 && (x == 0) == (rank == 1);
			outside++;
			if (!exchanged || (!periodic && !faces_peer) || (!corners && outside > 1)) return UNFILLED;
			if (d == 0) owner = 1 - rank;
			x = (x + side - 1) % side + 1;
		}
		index = index * side + x - 1;
	}
	return word(2 * seed + owner, index) >> 11;
}

// visit fills the cells before an exchange, and checks them after one.
static void visit(bool exchanged) {
	double *cell = cells;
	for (int i = 0; i < side + 2; i++)
		for (int j = 0; j < side + 2; j++)
			for (int k = 0; k < side + 2; k++, cell++) {
				double value = want((int[]){i, j, k}, exchanged);
				if (!exchanged) *cell = value;
				else if (*cell != value) require(false, "wrong data");
			}
}

static void prepare_halo(void) { visit(false); }
static void check_halo(long steps) { visit(true); }

static void run_halo(long steps) {
	for (long s = 0; s < steps; s++) {
		start_exchange(&exchange, cells);
		finish_exchange(&exchange);
	}
}

static void close_halo(void) {
	close_exchange(&exchange);
	MPI_Comm_free(&exchange.grid);
	free(cells);
}

static struct workload open_halo(long n, bool wraps, bool with_corners) {
	require(n <= 512, "the block is too large");
	side = n, periodic = wraps, corners = with_corners;
	cells = allocate((n + 2) * (n + 2) * (n + 2) * sizeof *cells);
	MPI_Comm grid;
	MPI_Cart_create(measured, 3, (int[]){2, 1, 1}, (int[]){wraps, wraps, wraps}, false, &grid);
	open_exchange(&exchange, grid, (int[]){side, side, side}, corners);
	return (struct workload){.ops = 1, .slowest = true, .prepare = prepare_halo, .run = run_halo, .check = check_halo, .close = close_halo};
}

struct workload halo_faces(long n) { return open_halo(n, true, false); }
struct workload halo_corners(long n) { return open_halo(n, true, true); }
struct workload halo_open(long n) { return open_halo(n, false, false); }
