// Package pmix is package boot's client for PMIx, which Open MPI's mpirun and srun --mpi=pmix offer. It wraps libpmix,
// and is empty without the build tag pmix.
package pmix
