// Package sm is the transport over shared memory: an implementation of package btl
// for processes on one Linux host. Importing it registers it.
//
// Each process has one memfd segment, which it hands over a Unix socket to the peers that it talks to. That socket then
// serves as the doorbell for a sleeping peer, and its closing shows that the peer has died.
//
// A sender builds a message in its own segment, and links it into the receiver's one inbound queue with a single
// compare-and-swap. So it never holds anything that another sender needs, wherever it stops or dies. A receiver grants
// its busiest few senders a private ring each, which costs fewer cache misses but has to be polled.
//
// Registered segments are mapped by their neighbours; other memory is reached
// with process_vm_readv and process_vm_writev where the kernel allows it.
package sm
