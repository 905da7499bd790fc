//go:build ucx && cgo && linux

package ucx

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAPieceFillsOneFragmentWhereSendsAreCheap(t *testing.T) {
	eachTLS(t, func(t *testing.T) {
		p := newPair(t)
		p.say(p.a, p.b, "hello")
		c, want := p.conn(p.a, p.b), batchSize
		if p.a.cheapSends {
			want = p.a.fragmentSize
		}
		for range 2 {
			assert.Equal(t, want-pieceOverhead, c.SendPiece(testTag, 0, 0, make([]byte, large)))
			assert.Len(t, c.filling, want)
		}
		p.a.Push()
		p.until(func() bool { return len(p.b.got) == 3 })
	})
}
