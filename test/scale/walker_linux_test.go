package main

import (
	"os"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/internal/sys/shm"
)

func TestWalkerCountsEachByteOnce(t *testing.T) {
	type holder struct {
		self        *holder
		whole, part []byte
		byKey       map[int][]byte
		boxed       any
		swapped     atomic.Pointer[[1 << 16]byte]
		stop        *node
	}
	h := &holder{
		whole: make([]byte, 1, 1<<13), byKey: map[int][]byte{1: make([]byte, 1<<14)}, boxed: make([]int32, 1<<13),
		stop: &node{inbox: make([]message, 1<<12)},
	}
	h.self, h.part = h, h.whole[100:200]
	h.swapped.Store(new([1 << 16]byte))
	assert.InDelta(t, 1<<13+1<<14+1<<15+1<<16, newWalker(nil).reachable(h, h), 1<<10)
}

func TestSharedPagesCountOnceAndApart(t *testing.T) {
	const pages = 64
	page := os.Getpagesize()
	segment, err := shm.Create("board", 2*pages*page)
	require.NoError(t, err)
	defer shm.Unmap(segment.Bytes)
	defer segment.CloseFile()
	again, err := shm.Map(segment.File, len(segment.Bytes))
	require.NoError(t, err)
	defer shm.Unmap(again)
	for i := range pages {
		segment.Bytes[i*page], again[i*page] = 1, 2
	}
	segments, err := readSegments()
	require.NoError(t, err)
	w := newWalker(segments)
	assert.Less(t, w.reachable(segment.Bytes, again[page:]), page)
	assert.GreaterOrEqual(t, w.shared(), pages*page)
	assert.LessOrEqual(t, w.shared(), len(again), "huge pages may fill the rest")
}
