// Package coll holds the collective algorithms. They work on bytes, with the process's lock held. Package rank gives
// each communicator a Group, and packages mpi and osc run their collectives as Calls on that.
//
// # Schedules
//
// An algorithm does not communicate. It plans a schedule: a list of steps such as "send", "wait" and "combine", which
// name parts of the call's buffers by number and offset. Whoever polls takes the steps, so the same schedule serves a
// blocking call and a nonblocking one. It holds no addresses, so the next call with the same signature uses it again.
// A long reduction is planned in passes, each for one segment of the data.
//
// If a buffer is on a device, each pass is rewritten to work on copies of its parts: see stretch.go.
//
// A group runs its calls one at a time, in the order in which they were begun.
//
// # Two levels
//
// The members that can share memory form a host, and meet on a [board.Board]. Between hosts, only one leader for each
// sends messages. Where no memory is shared, each member is a host of its own, so the algorithms between hosts are also
// those of one level.
//
// A reduction combines its operands along one binary tree over the ranks, which depends only on their number. A host may
// hold ranks that are not neighbours in that tree, so a partial result is a forest: one value for each largest subtree
// that is complete so far.
//
// # Disagreement
//
// Each collective chooses its algorithm only from its signature and from the members' placement, so members that pass
// the same arguments choose the same one. Every message and every post carries the signature, and a member that has
// waited for a while sends it to those that it waits for. So members that disagree get an error and not a hang.
package coll
