// The C twin of examples/cg, with the same algorithm, fusions, overlap and output.
// Usage: cg -size N -tolerance X -iterations N
#include "../exchange.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// A region has the cells of the block whose coordinates are at least from, and less than to.
struct region {
	int from[3], to[3];
};

static MPI_Comm grid;
static struct exchange halo;
static int origin[3], extent[3];
static size_t cells;
// interior has the cells that need nothing from another rank.
static struct region interior;
// With the matrix A and the right-hand side b: r = b-Ax, w = Ar, q = Aw, s = Ap and z = As. Only w has ghost cells.
static double *b, *x, *r, *w, *q, *p, *s, *z;

static void require(bool ok, const char *what) {
	if (ok) return;
	fprintf(stderr, "cg: %s\n", what);
	MPI_Abort(MPI_COMM_WORLD, 1);
}

// plain and padded return where a row begins in a vector without and with ghost cells.
static size_t plain(size_t i, size_t j) { return (i * extent[1] + j) * extent[2]; }
static size_t padded(size_t i, size_t j) { return ((i + 1) * (extent[1] + 2) + j + 1) * (extent[2] + 2) + 1; }

// Each vector begins 72 numbers further into its allocation than the one before, as in the example.
static double *vector(size_t n, size_t index) {
	double *v = malloc((72 * index + n) * sizeof *v);
	require(v, "out of memory");
	v += 72 * index;
	// A memset would be turned into calloc, which leaves the page faults for after the clock has started.
	for (size_t i = 0; i < n; i++) ((volatile double *)v)[i] = 0;
	return v;
}

static void pad(const double *src) {
	for (int i = 0; i < extent[0]; i++)
		for (int j = 0; j < extent[1]; j++) memcpy(w + padded(i, j), src + plain(i, j), extent[2] * sizeof *w);
}

static void set_up(int size) {
	int ranks, dims[3] = {0}, periodic[3] = {0}, here[3];
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	MPI_Dims_create(ranks, 3, dims);
	require(size >= 2 * dims[0], "the size must give each rank two cells along each side");
	MPI_Cart_create(MPI_COMM_WORLD, 3, dims, periodic, false, &grid);
	MPI_Cart_get(grid, 3, dims, periodic, here);
	for (int d = 0; d < 3; d++) {
		origin[d] = here[d] * size / dims[d];
		extent[d] = (here[d] + 1) * size / dims[d] - origin[d];
		interior.from[d] = here[d] > 0;
		interior.to[d] = extent[d] - (here[d] < dims[d] - 1);
	}
	open_exchange(&halo, grid, extent, false);
	cells = plain(extent[0], 0);
	w = vector((size_t)(extent[0] + 2) * (extent[1] + 2) * (extent[2] + 2), 0);
	b = vector(cells, 0), x = vector(cells, 1), r = vector(cells, 2), q = vector(cells, 3);
	p = vector(cells, 4), s = vector(cells, 5), z = vector(cells, 6);
	for (int i = 0; i < extent[0]; i++)
		for (int j = 0; j < extent[1]; j++)
			for (int k = 0; k < extent[2]; k++)
				b[plain(i, j) + k] = 1 + (origin[0] + i + 2 * (origin[1] + j) + 3 * (origin[2] + k)) % 5;
	memcpy(r, b, cells * sizeof *r);
	pad(r);
}

static void stencil(double *restrict dst, const double *restrict src, struct region g) {
	const long line = extent[2] + 2, plane = line * (extent[1] + 2);
	for (int i = g.from[0]; i < g.to[0]; i++)
		for (int j = g.from[1]; j < g.to[1]; j++) {
			double *out = dst + plain(i, j);
			const double *in = src + padded(i, j);
			for (long k = g.from[2]; k < g.to[2]; k++)
				out[k] = 6 * in[k] - ((in[k - plane] + in[k + plane]) + (in[k - line] + in[k + line]) + (in[k - 1] + in[k + 1]));
		}
}

// multiply sets q to Aw.
static void multiply(void) {
	start_exchange(&halo, w);
	stencil(q, w, interior);
	finish_exchange(&halo);
	// Peel the rest off, two slabs in each dimension.
	struct region rest = {.to = {extent[0], extent[1], extent[2]}};
	for (int d = 0; d < 3; d++) {
		struct region low = rest, high = rest;
		low.to[d] = rest.from[d] = interior.from[d];
		high.from[d] = rest.to[d] = interior.to[d];
		if (low.from[d] < low.to[d]) stencil(q, w, low);
		if (high.from[d] < high.to[d]) stencil(q, w, high);
	}
}

static double dot(const double *u, const double *v) {
	double sum = 0;
	for (size_t i = 0; i < cells; i++) sum += u[i] * v[i];
	return sum;
}

// update takes a step in one pass over the vectors, and sets dots to this block's parts of r.r and w.r.
// The vectors are arguments so that the compiler knows that they do not overlap.
static void update(double alpha, double beta, double *restrict dots, double *restrict x, double *restrict r, double *restrict w,
                   const double *restrict q, double *restrict p, double *restrict s, double *restrict z) {
	double rr = 0, wr = 0;
	for (int i = 0; i < extent[0]; i++)
		for (int j = 0; j < extent[1]; j++)
			for (size_t k = plain(i, j), end = k + extent[2], at = padded(i, j); k < end; k++, at++) {
				z[k] = q[k] + beta * z[k];
				s[k] = w[at] + beta * s[k];
				p[k] = r[k] + beta * p[k];
				x[k] += alpha * p[k];
				r[k] -= alpha * s[k];
				w[at] -= alpha * z[k];
				rr += r[k] * r[k];
				wr += w[at] * r[k];
			}
	dots[0] = rr, dots[1] = wr;
}

// iterate improves x, which starts at zero, and returns the number of iterations.
static int iterate(double tolerance, int most) {
	multiply();
	pad(q);
	double dots[2] = {dot(r, r), dot(q, r)}, alpha = 0, previous = 0, goal = 0;
	for (int n = 0; n < most; n++) {
		MPI_Request sum;
		MPI_Iallreduce(MPI_IN_PLACE, dots, 2, MPI_DOUBLE, MPI_SUM, grid, &sum);
		multiply();
		MPI_Wait(&sum, MPI_STATUS_IGNORE);
		double gamma = dots[0], curvature = dots[1], beta = 0;
		if (n == 0) {
			goal = tolerance * tolerance * gamma;
		} else {
			beta = gamma / previous;
			curvature -= beta * gamma / alpha;
		}
		// The curvature is positive until rounding errors are all that is left.
		if (gamma <= goal || !(curvature > 0)) return n;
		alpha = gamma / curvature, previous = gamma;
		update(alpha, beta, dots, x, r, w, q, p, s, z);
	}
	return most;
}

// true_residual computes the relative residual from x, since r drifts away from it.
static double true_residual(void) {
	pad(x);
	multiply();
	for (size_t i = 0; i < cells; i++) r[i] = b[i] - q[i];
	double squares[2] = {dot(r, r), dot(b, b)};
	MPI_Allreduce(MPI_IN_PLACE, squares, 2, MPI_DOUBLE, MPI_SUM, grid);
	return sqrt(squares[0] / squares[1]);
}

int main(int argc, char **argv) {
	MPI_Init(&argc, &argv);
	require(argc == 7 && !strcmp(argv[1], "-size") && !strcmp(argv[3], "-tolerance") && !strcmp(argv[5], "-iterations"),
	        "usage: cg -size N -tolerance X -iterations N");
	int size = atoi(argv[2]), rank;
	set_up(size);
	MPI_Barrier(grid);
	double start = MPI_Wtime();
	int iterations = iterate(atof(argv[4]), atoi(argv[6]));
	double seconds = MPI_Wtime() - start, residual = true_residual();
	MPI_Comm_rank(grid, &rank);
	if (rank == 0) printf("size=%d iterations=%d residual=%.3e seconds=%.6f\n", size, iterations, residual, seconds);
	close_exchange(&halo);
	MPI_Comm_free(&grid);
	MPI_Finalize();
	return 0;
}
