package pool

import (
	"math/bits"
	"sync"
)

// A Buffer is scratch memory that the collector takes back if it lies unused.
type Buffer struct {
	Bytes []byte
}

const (
	minBufferShift = 6
	// Larger buffers are not worth rounding up or keeping.
	maxBufferShift = 24
)

var buffers [maxBufferShift + 1]sync.Pool

func bufferShift(n int) int { return max(bits.Len(uint(max(n, 1)-1)), minBufferShift) }

// BufferCost returns the memory that a buffer of n bytes takes.
func BufferCost(n int) int {
	if shift := bufferShift(n); shift <= maxBufferShift {
		return 1 << shift
	}
	return n
}

// NewBuffer returns n bytes of undefined content, aligned for any number. It is safe from any goroutine.
func NewBuffer(n int) *Buffer {
	if shift := bufferShift(n); shift <= maxBufferShift {
		if b, ok := buffers[shift].Get().(*Buffer); ok {
			b.Bytes = b.Bytes[:n]
			return b
		}
	}
	return &Buffer{make([]byte, n, (BufferCost(n)+7)&^7)}
}

// Clone returns a buffer that holds a copy of data.
func Clone(data []byte) *Buffer {
	b := NewBuffer(len(data))
	copy(b.Bytes, data)
	return b
}

// Free gives b back.
func (b *Buffer) Free() {
	if shift := bufferShift(cap(b.Bytes)); shift <= maxBufferShift {
		buffers[shift].Put(b)
	}
}
