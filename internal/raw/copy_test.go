package raw

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestCopyShortCopiesAllAndNoMore(t *testing.T) {
	src := make([]byte, 100)
	for i := range src {
		src[i] = byte(i + 1)
	}
	for n := range len(src) {
		if IsShort(n) {
			dst := make([]byte, n+6)
			CopyShort(dst[3:3+n], src[:n])
			assert.Equal(t, slices.Concat(make([]byte, 3), src[:n], make([]byte, 3)), dst)
		}
	}
}
