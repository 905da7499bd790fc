package raw

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestShortCopiesCopyAllAndNoMore(t *testing.T) {
	src := make([]byte, 100)
	for i := range src {
		src[i] = byte(i + 1)
	}
	for n := range len(src) {
		dst := make([]byte, n+6)
		switch {
		case IsLine(n):
			CopyLine(dst[3:], src[:n])
		case IsWords(n):
			CopyWords(dst[3:], src[:n])
		default:
			assert.True(t, n < 8 || n > 16 && n < 32 || n > 64)
			continue
		}
		assert.Equal(t, slices.Concat(make([]byte, 3), src[:n], make([]byte, 3)), dst)
	}
}

func TestCopyIsCopyHoweverTheTwoOverlap(t *testing.T) {
	const n = 2*cachedStep + 5
	start := make([]byte, 3*n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(start)
	for _, to := range []int{0, 1, n - 1, n, n + 1, n + cachedStep, 2*n - 1, 2 * n} {
		got, want := slices.Clone(start), slices.Clone(start)
		Copy(got[to:], got[n:2*n])
		copy(want[to:], want[n:2*n])
		assert.True(t, slices.Equal(want, got), "to %d", to)
	}
}

func TestCopyWordsIsCopyHoweverTheTwoOverlap(t *testing.T) {
	start := make([]byte, 48)
	_, _ = rand.NewChaCha8([32]byte{}).Read(start)
	for n := 8; n <= 16; n++ {
		for to := range 33 {
			got, want := slices.Clone(start), slices.Clone(start)
			CopyWords(got[to:], got[16:][:n])
			copy(want[to:], want[16:][:n])
			assert.Equal(t, want, got, "%d bytes to %d", n, to)
		}
	}
}
