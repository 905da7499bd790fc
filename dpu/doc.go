// Package dpu gives a program direct use of its DPU workers, which move data while the ranks compute. A [Worker] comes
// from mpi's Comm.Worker.
//
// For remote direct memory operations, a rank makes a [Client] of its worker, registers memory with it and admits
// initiators. The initiators append and scatter into that memory through a [Conn], and the worker does the work.
// Package osc offers the same on windows, with less to set up.
//
// For tagged messages, [Isend] and [Irecv] have the workers match and move the data.
//
// Every call is safe from any goroutine. T is any type without pointers.
package dpu
