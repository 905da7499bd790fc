package launch

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestCulprit(t *testing.T) {
	start := time.Now()
	at := func(ms time.Duration, d doubt) *fault {
		return &fault{since: start.Add(ms * time.Millisecond), doubt: d}
	}
	for name, c := range map[string]struct {
		faults []*fault
		wentOn bool
		want   int
	}{
		"the first sign counts, not the report": {[]*fault{at(2, generic), at(1, generic)}, false, 1},
		"a kill beats an earlier exit 1":        {[]*fault{at(1, generic), at(2, original)}, false, 1},
		"anything beats a secondary failure":    {[]*fault{at(1, secondary), at(900, generic)}, true, 1},
		"a much later kill is another matter":   {[]*fault{at(1, generic), at(900, original)}, true, 0},
	} {
		assert.Same(t, c.faults[c.want], culprit(c.faults, c.wentOn), name)
	}
}
