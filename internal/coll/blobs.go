package coll

import "github.com/gorun-hpc/mpi/internal/sys/raw"

// These collectives move blobs whose sizes only their senders know, by sending the sizes first. They allocate.

// BcastBlob returns the root's blob.
func BcastBlob(c *Call, blob []byte, root int) []byte {
	size := len(blob)
	Bcast(c, raw.BytesOf(&size), root)
	if c.Rank != root {
		c.unlocked(func() { blob = make([]byte, size) })
	}
	Bcast(c, blob, root)
	return blob
}

// GatherBlobs returns every member's blob at the root, and nil elsewhere.
func GatherBlobs(c *Call, blob []byte, root int) (blobs [][]byte) {
	size, sizes := len(blob), make([]int, c.Size())
	Gather(c, raw.BytesOf(&size), raw.Bytes(sizes), root)
	if !c.OK() {
		return nil
	}
	if c.Rank == root {
		blobs = c.allocate(sizes)
	}
	Gatherv(c, blob, blocksOf(blobs), root)
	return blobs
}

// ScatterBlobs returns this member's one of the root's blobs.
func ScatterBlobs(c *Call, blobs [][]byte, root int) (blob []byte) {
	var size int
	Scatter(c, sizesOf(blobs), raw.BytesOf(&size), root)
	c.unlocked(func() { blob = make([]byte, size) })
	if c.OK() {
		Scatterv(c, blocksOf(blobs), blob, root)
	}
	return blob
}

// AlltoallBlobs sends the i-th blob to member i, and returns what each member has sent to this one.
func AlltoallBlobs(c *Call, blobs [][]byte) [][]byte {
	sizes := make([]int, c.Size())
	Alltoall(c, sizesOf(blobs), raw.Bytes(sizes))
	if !c.OK() {
		return nil
	}
	received := c.allocate(sizes)
	Alltoallv(c, blocksOf(blobs), blocksOf(received))
	return received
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

func sizesOf(blobs [][]byte) []byte {
	sizes := make([]int, len(blobs))
	for i, blob := range blobs {
		sizes[i] = len(blob)
	}
	return raw.Bytes(sizes)
}

func blocksOf(blobs [][]byte) Blocks { return func(rank int) []byte { return blobs[rank] } }
