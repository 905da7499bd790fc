// A halo exchange of width 1 in three dimensions, with subarray types. The halo cases and cg share it.
#ifndef EXCHANGE_H
#define EXCHANGE_H

#include <mpi.h>
#include <stdbool.h>

enum { DIRECTIONS = 27 };

struct exchange {
	MPI_Comm grid;
	int count;
	struct neighbour {
		int rank, direction;
		MPI_Datatype border, ghosts;
	} neighbours[DIRECTIONS];
	MPI_Request requests[2 * DIRECTIONS];
};

// open_exchange takes a Cartesian communicator and the extents of this rank's block without its ghost cells.
void open_exchange(struct exchange *e, MPI_Comm grid, const int extent[3], bool corners);
void start_exchange(struct exchange *e, double *cells);
void finish_exchange(struct exchange *e);
void close_exchange(struct exchange *e);

#endif
