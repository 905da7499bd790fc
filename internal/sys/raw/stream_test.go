package raw

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestStreamCopiesAllAndNoMoreAtEveryAlignment(t *testing.T) {
	src := make([]byte, 5000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(src)
	for _, n := range []int{0, 1, 63, 64, 65, 127, 128, 129, 4097} {
		for at := range 65 {
			got, want := make([]byte, n+200), make([]byte, n+200)
			Stream(got[at:], src[at/2:][:n])
			copy(want[at:], src[at/2:][:n])
			require.True(t, slices.Equal(want, got), "%d bytes at %d", n, at)
		}
	}
}
