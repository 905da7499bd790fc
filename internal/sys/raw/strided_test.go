package raw

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestCopyStridedMovesExactlyItsRuns(t *testing.T) {
	const n = 3
	for size := 1; size < 70; size++ {
		dstStride, srcStride := size+3, size+1
		src := make([]byte, (n-1)*srcStride+size)
		for i := range src {
			src[i] = byte(i + 1)
		}
		got, want := make([]byte, n*dstStride), make([]byte, n*dstStride)
		for i := range n {
			copy(want[1+i*dstStride:], src[i*srcStride:][:size])
		}
		CopyStrided(got[1:], src, n, size, dstStride, srcStride)
		assert.Equal(t, want, got, "size %d", size)
		assert.Panics(t, func() { CopyStrided(got, src[1:], n, size, dstStride, srcStride) })
		assert.Panics(t, func() { CopyStrided(got[4:], src, n, size, dstStride, srcStride) })
	}
}
