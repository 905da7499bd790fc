// Package ucx is the transport over UCX: an implementation of package btl
// for InfiniBand, RoCE and whatever else that library drives.
// Importing it registers it, in a Linux build with cgo and the tag ucx; in any other the package is empty.
//
// Active messages travel in numbered batches, each with a token that only a holder of
// the job's secret can make. Put, get and atomics are UCX's own where an RDMA device does them.
package ucx
