#include "exchange.h"

// side returns the type of the ghost cells that lie a step away, or of the inner cells next to them.
static MPI_Datatype side(const int extent[3], const int step[3], bool ghosts) {
	int sizes[3], counts[3], starts[3];
	for (int d = 0; d < 3; d++) {
		sizes[d] = extent[d] + 2;
		counts[d] = step[d] ? 1 : extent[d];
		starts[d] = (step[d] > 0 ? extent[d] : 1) + (ghosts ? step[d] : 0);
	}
	MPI_Datatype type;
	MPI_Type_create_subarray(3, sizes, counts, starts, MPI_ORDER_C, MPI_DOUBLE, &type);
	MPI_Type_commit(&type);
	return type;
}

void open_exchange(struct exchange *e, MPI_Comm grid, const int extent[3], bool corners) {
	int dims[3], periodic[3], here[3];
	MPI_Cart_get(grid, 3, dims, periodic, here);
	*e = (struct exchange){.grid = grid};
	for (int direction = 0; direction < DIRECTIONS; direction++) {
		int step[3] = {direction / 9 - 1, direction / 3 % 3 - 1, direction % 3 - 1}, there[3], moves = 0;
		bool exists = true;
		for (int d = 0; d < 3; d++) {
			there[d] = here[d] + step[d];
			moves += step[d] != 0;
			exists &= periodic[d] || (there[d] >= 0 && there[d] < dims[d]);
		}
		if (!exists || moves == 0 || (moves > 1 && !corners)) continue;
		struct neighbour *n = &e->neighbours[e->count++];
		*n = (struct neighbour){.direction = direction, .border = side(extent, step, false), .ghosts = side(extent, step, true)};
		MPI_Cart_rank(grid, there, &n->rank);
	}
}

// The tag is the direction of travel, since one rank can be the neighbour on several sides.
void start_exchange(struct exchange *e, double *cells) {
	MPI_Request *request = e->requests;
	const struct neighbour *end = e->neighbours + e->count;
	for (const struct neighbour *n = e->neighbours; n < end; n++)
		MPI_Irecv(cells, 1, n->ghosts, n->rank, DIRECTIONS - 1 - n->direction, e->grid, request++);
	for (const struct neighbour *n = e->neighbours; n < end; n++)
		MPI_Isend(cells, 1, n->border, n->rank, n->direction, e->grid, request++);
}

void finish_exchange(struct exchange *e) { MPI_Waitall(2 * e->count, e->requests, MPI_STATUSES_IGNORE); }

void close_exchange(struct exchange *e) {
	for (int i = 0; i < e->count; i++) {
		MPI_Type_free(&e->neighbours[i].border);
		MPI_Type_free(&e->neighbours[i].ghosts);
	}
}
