// Package mpi is message passing for Go: a job is a number of processes, its ranks,
// that exchange typed messages and run collective operations.
//
// A program calls [Run] from main and is started by gorun:
//
//	gorun -n 4 ./myprogram
//
// Buffers are slices of any type without pointers: numbers, and arrays and structs
// of them. Lengths and offsets count elements. Every call is safe from any goroutine,
// and misuse returns an error. A nil context counts as one that has ended. No call
// touches a buffer after it, or its [Request.Wait], has returned, unless its error is [ErrMemoryInUse].
//
// A context cancels a message only until it has been matched, and then the message
// has no effect; after that the call finishes and returns its real result.
//
// A collective, such as [Allreduce] or [Comm.Split], is called by every rank of a communicator,
// and all ranks start them in the same order. Those like [Iallreduce] return at once, and go on while the rank computes.
// If one is cancelled or misused on any rank, or the ranks
// disagree on its lengths, type, operation or root, then it and all later collectives on that
// communicator fail on every rank that has not finished them. Messages and Close still work.
//
// [SendValue] and its like carry values with pointers, through a [Codec].
//
// # Other packages
//
//   - [github.com/gorun-hpc/mpi/osc] adds one-sided windows and queues.
//   - [github.com/gorun-hpc/mpi/mpitest] runs ranks inside go test.
//   - [github.com/gorun-hpc/mpi/dpu] gives direct use of the DPU worker.
//   - [github.com/gorun-hpc/mpi/btl] is for authors of transports.
//
// # Compatibility
//
// In all of them a later release may add fields to structs, so name the fields in a literal.
// It adds no method to an interface. Tell errors apart with errors.Is, not by their text.
package mpi
