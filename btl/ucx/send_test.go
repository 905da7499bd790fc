//go:build ucx && cgo && linux

package ucx

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestABurstIsSplitOnlyWhereSendsAreCheap(t *testing.T) {
	eachTLS(t, func(t *testing.T) {
		p := newPair(t)
		p.say(p.a, p.b, "first")
		p.until(func() bool { return p.a.requests.Len() == 0 })
		c, want := p.conn(p.a, p.b), []string{"first"}
		before := c.sent
		for i := range 100 {
			want = append(want, fmt.Sprintf("%40d", i))
			copy(c.Reserve(40), want[i+1])
			c.Commit(testTag)
		}
		assert.Equal(t, os.Getenv("UCX_TLS") == "sm,self", c.sent > before)
		p.a.Push()
		p.until(func() bool { return len(p.b.got) == len(want) })
		assert.Equal(t, want, p.b.got)
	})
}
