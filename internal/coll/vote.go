package coll

import (
	"github.com/gorun-hpc/mpi/internal/datatype"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// These let the members of a call settle something at the cost of a barrier, and send texts only if they have to.

var wordType, _ = datatype.Of[uint64]() // which cannot fail

// Allreduce replaces a few words by their combination over all members. It waits, and reports whether the call is good.
func Allreduce(c *Call, words []uint64, op datatype.Op) bool {
	if c.OK() {
		c.reducer = reducer{kernel: wordType.Kernel(op), unit: wordType.Size, anyOrder: true}
		data := c.bind(raw.Bytes(words))
		c.reduceSegment(c.layout().rootedAt(0), true, data, data)
	}
	return c.Wait()
}

// FirstBlob returns the lowest of the members that offer their blob, and that blob. It returns -1 if none does, or if
// the call fails.
func FirstBlob(c *Call, blob []byte, offered bool) (rank int, first []byte) {
	lowest := []uint64{uint64(c.Size())}
	if offered {
		lowest[0] = uint64(c.Rank)
	}
	if !Allreduce(c, lowest, datatype.Min) || lowest[0] >= uint64(c.Size()) {
		return -1, nil
	}
	if first = BcastBlob(c, blob, int(lowest[0])); !c.Wait() {
		return -1, nil
	}
	return int(lowest[0]), first
}
