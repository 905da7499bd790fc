package offload_test

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/internal/offload/wire"
)

// A writer is one stream of one initiator.
type writer struct {
	*process
	stream uint32
	sent   []string
}

// TestRandomInterleavings mixes every kind of append, fences and scatters on two logs, while the client comes
// and goes, and deregisters at the end without a flush. Every record must land once, whole and in its writer's order.
func TestRandomInterleavings(t *testing.T) {
	for seed := range uint64(24) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			r, random := newRig(t), rand.New(rand.NewPCG(seed, 0))
			logs := []*log{r.newLog(8<<10, seed&1 != 0, seed&2 != 0), r.newLog(8<<10, seed&4 != 0, false)}
			scratch := r.register(8, false)
			writers := []*writer{{process: r.a}, {process: r.a, stream: 1}, {process: r.b}, {process: r.b, stream: 2}}
			for step := range 200 {
				switch i := random.IntN(len(writers)); random.IntN(12) {
				case 0:
					if !r.client.stalled {
						r.client.stall()
					}
				case 1:
					r.client.resume()
				case 2:
					writers[i].sync()
				case 3:
					writers[i].issue(random, scatter(scratch.write(0, "x")))
				default:
					target := random.IntN(len(logs))
					writers[i].append(random, logs[target], fmt.Sprintf("%d/%d/%d ", target, i, step))
				}
			}
			r.a.sync()
			r.b.sync()
			destroyed := r.start(wire.Command{Type: wire.ClientDestroy})
			r.client.resume()
			require.NoError(t, destroyed.status())
			assert.Empty(t, r.worker.Held())

			for target, l := range logs {
				for i, w := range writers {
					prefix := fmt.Sprintf("%d/%d/", target, i)
					assert.Equal(t, withPrefix(w.sent, prefix), withPrefix(strings.SplitAfter(l.String(), " "), prefix))
				}
			}
		})
	}
}

func (w *writer) issue(random *rand.Rand, req wire.Request) {
	req.Stream = w.stream
	if random.IntN(4) == 0 {
		req = fenced(req)
	}
	if req.Op == wire.LargeAppend {
		record := req.Payload
		req.Payload = nil
		w.announceAs(encode(req), record)
	} else {
		w.send(req)
	}
}

func (w *writer) append(random *rand.Rand, l *log, record string) {
	w.sent = append(w.sent, record)
	req := l.append(record)
	switch random.IntN(4) {
	case 0:
		req.Op = wire.LargeAppend
	case 1:
		req.Op, req.Count, req.Payload = wire.PackedAppend, 1, binary.LittleEndian.AppendUint16(req.Payload, uint16(len(record)))
	}
	w.issue(random, req)
}

func withPrefix(records []string, prefix string) (found []string) {
	for _, record := range records {
		if strings.HasPrefix(record, prefix) {
			found = append(found, record)
		}
	}
	return found
}
