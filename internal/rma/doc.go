// Package rma implements the one-sided operations that need the target's CPU but not its program: updates, locks, and
// the signals of Post, Start, Complete and Wait. It holds both the origin's and the target's end of each.
//
// An Updater has the CPU of a region's owner apply element-wise operations. That keeps them atomic, for every type and
// operation, against each other and against those of ranks that map the region. One origin's updates apply in order.
//
// A Syncer grants fair locks and counts the signals that open and close epochs, by small messages.
//
// Windows and the DPU worker use this package, and it sends its messages through package bml. Everything runs under the
// process's lock, and the target's end runs in message handlers.
package rma
