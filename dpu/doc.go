// Package dpu gives a program direct use of its DPU workers. A [Worker] comes from mpi's Comm.Worker.
//
// Remote direct memory operations: a rank makes a [Client] of its worker, registers
// memory with it and admits initiators. Those append and scatter into that memory
// through a [Conn], and the worker does the work. Package osc offers the same on windows.
//
// Tagged messages: [Isend] and [Irecv] have the workers match and move the data, while the ranks compute.
//
// Every call is safe from any goroutine. T is any type without pointers.
package dpu
