// Package client is a rank's side of DPU offload. It configures the rank's own worker, and sends appends and scatters
// to the workers of other ranks.
//
// A Port carries commands to the rank's own worker, and an Initiator holds its Streams to the others. Windows use Logs
// to have the worker write to their memory, and package dpu uses a Domain. The messages are those of package wire, and
// travel through packages bml and pml.
//
// Everything here runs under the process's lock.
package client
