// Package sm is the transport over shared memory: an implementation of package btl
// for processes on one Linux host. Importing it registers it.
//
// Each direction between two processes that talk has a ring in a memfd segment,
// made by the sender and handed over a Unix socket. That socket then serves as
// the doorbell for a sleeping peer, and its closing shows that the peer has died.
// Registered segments are mapped by their neighbours; other memory is reached
// with process_vm_readv and process_vm_writev where the kernel allows it.
package sm
