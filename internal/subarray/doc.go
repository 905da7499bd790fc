// Package subarray moves rectangular parts of row-major arrays between ranks: one in a message, or all those of a halo
// exchange. It works on bytes, and package mpi is the typed interface above it.
//
// A part that is contiguous is sent and received in place. Any other is packed straight into the transport's memory if it
// can go eagerly, and otherwise into a buffer, without the rank's lock. It is unpacked by the handler that completes its
// receive, so that it arrives while the rank computes.
//
// Calls take the lock themselves, but for the methods that package pml calls.
package subarray
