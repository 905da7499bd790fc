package mpi

import (
	"github.com/gorun-hpc/mpi/internal/datatype"
	"github.com/gorun-hpc/mpi/internal/subarray"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// A Box is a rectangular part of a row-major array, in which the last index varies fastest. The array has the extents
// Dims, and the box has Count[i] indices from Start[i] on in dimension i. A call does not keep the three slices.
type Box struct{ Dims, Start, Count []int }

// IsendBox is [Isend] for the elements of a box, in row-major order. The message matches any receive of as many
// elements. The box's elements must stay unchanged until the request has been waited for.
//
// It is an error, and nothing is sent, if the box lies outside its array or array's length is not the product of b.Dims.
// On a device, the box must be contiguous.
func IsendBox[T any](c *Comm, array []T, b Box, dst, tag int) Request {
	return c.isendBox(raw.Bytes(array), datatype.KeyOf[T](), subarray.Box(b), dst, tag)
}

// IrecvBox is [Irecv] into the elements of a box, in row-major order. A short message fills the first of them.
// They must be left alone until the request has been waited for; the rest of the array may be used meanwhile.
func IrecvBox[T any](c *Comm, array []T, b Box, src, tag int) Request {
	return c.irecvBox(raw.Bytes(array), datatype.KeyOf[T](), subarray.Box(b), src, tag)
}

func (c *Comm) isendBox(array []byte, key datatype.Key, b subarray.Box, dst, tag int) Request {
	t, _, err := c.checkSend(key, dst, tag)
	if err == nil && dst == NoRank {
		return Request{call: sendCall(boxSend, dst)}
	}
	if err == nil {
		err = b.Check(len(array) / t.Size)
	}
	var h subarray.Handle
	if err == nil {
		h, err = subarray.Send(c.core(), dst, c.envelope(t.Scalars, tag), array, b, t.Size)
	}
	if err != nil {
		return failedRequest(boxSend.op(), dst, err)
	}
	return Request{c.core().Owner(), h.Request, h.Generation, sendCall(boxSend, dst)}
}

func (c *Comm) irecvBox(array []byte, key datatype.Key, b subarray.Box, src, tag int) Request {
	t, peer, pattern, err := c.checkRecv(key, src, tag)
	if err == nil && src == NoRank {
		return Request{call: call{peer: NoRank}}
	}
	if err == nil {
		err = b.Check(len(array) / t.Size)
	}
	var h subarray.Handle
	if err == nil {
		h, err = subarray.Receive(c.core(), peer, pattern, array, b, t.Size)
	}
	if err != nil {
		return failedRequest(boxRecvOp, src, err)
	}
	return Request{c.core().Owner(), h.Request, h.Generation, boxRecvCall(t.Size, src)}
}
