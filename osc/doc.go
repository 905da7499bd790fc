// Package osc provides one-sided communication: windows of memory that any rank
// can read, write, update and append to without the owner taking part.
//
// A window is usable as soon as it has been created. Put, Accumulate, Append and
// Scatter return once their source may be reused; they have taken effect after
// [Window.Flush] or [Window.Fence], and go out by themselves within about a millisecond.
// Appends and scatters are executed by their origin or by the target's DPU worker.
// A target that computes without calling the library still serves everything.
//
// A [Queue] streams records in the same way to a consumer on each rank, in bounded memory.
//
// A [Resident] window lies in the memory of the DPU workers, which serve it without the target rank. A [Proc] is a
// function of the program that they run on it.
//
// Windows and queues are made from a communicator of package mpi. This package gives them their element types, and its
// internal packages window and queue implement them.
//
// The buffers of puts, gets and appends may lie in a device's memory: see package device. Other calls refuse such slices.
//
// Offsets and lengths count elements. As a target, mpi.NoRank makes a call do nothing.
// docs/windows.md has the memory model.
package osc
