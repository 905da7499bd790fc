package coll

import "github.com/gorun-hpc/mpi/internal/sys/raw"

// These collectives move blobs whose sizes only their senders know, by sending the sizes first. They allocate, and
// their results are complete once the call has ended.

// BcastBlob returns the root's blob.
func BcastBlob(c *Call, blob []byte, root int) []byte {
	size := len(blob)
	c.bcast(c.bind(raw.BytesOf(&size)), root)
	if c.Wait() && c.Rank != root {
		c.unlocked(func() { blob = make([]byte, size) })
	}
	if c.OK() {
		c.bcast(c.bind(blob), root)
	}
	return blob
}

// GatherBlobs returns every member's blob at the root, and nil elsewhere.
func GatherBlobs(c *Call, blob []byte, root int) (blobs [][]byte) {
	size, sizes := len(blob), make([]int, c.Size())
	c.gather(c.bind(raw.BytesOf(&size)), c.bindEach(sizes), root)
	if c.Wait() && c.Rank == root {
		blobs = c.allocate(sizes)
	}
	if c.OK() {
		c.gatherv(c.bind(blob), c.bindRows(raw.RowsOf(blobs)), root)
	}
	return blobs
}

// ScatterBlobs returns this member's one of the root's blobs.
func ScatterBlobs(c *Call, blobs [][]byte, root int) (blob []byte) {
	var size int
	c.scatter(c.bindEach(sizesOf(blobs)), c.bind(raw.BytesOf(&size)), root)
	if c.Wait() {
		c.unlocked(func() { blob = make([]byte, size) })
		c.scatterv(c.bindRows(raw.RowsOf(blobs)), c.bind(blob), root)
	}
	return blob
}

// AlltoallBlobs sends the i-th blob to member i, and returns what each member has sent to this one.
func AlltoallBlobs(c *Call, blobs [][]byte) (received [][]byte) {
	sizes := make([]int, c.Size())
	c.alltoall(c.bindEach(sizesOf(blobs)), c.bindEach(sizes))
	if c.Wait() {
		received = c.allocate(sizes)
		c.alltoallv(c.bindRows(raw.RowsOf(blobs)), c.bindRows(raw.RowsOf(received)))
	}
	return received
}

// bindEach binds a number for each member.
func (c *Call) bindEach(numbers []int) blocks {
	return equalBlocks(c.bind(raw.Bytes(numbers)), c.Size())
}

func (c *Call) allocate(sizes []int) [][]byte {
	blobs := make([][]byte, len(sizes))
	c.unlocked(func() {
		for i, size := range sizes {
			blobs[i] = make([]byte, size)
		}
	})
	return blobs
}

func sizesOf(blobs [][]byte) []int {
	sizes := make([]int, len(blobs))
	for i, blob := range blobs {
		sizes[i] = len(blob)
	}
	return sizes
}
