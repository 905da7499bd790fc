// Package rma is what the target of a window serves without taking part: updates, locks and epochs.
//
// An Updater has the owner's own CPU apply element-wise operations. That keeps them atomic against each other,
// and against neighbours that map the region, for every type and operation. One origin's updates apply in order.
//
// A Syncer grants fair locks and counts the signals that open and close epochs, by small messages.
//
// Everything runs under the process's lock, and the target's part runs in handlers.
package rma
