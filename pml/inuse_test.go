package pml

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/btl/btltest"
	"github.com/gorun-hpc/mpi/internal/settings"
)

// A stuck transport has native puts and gets that never end by themselves, like a card's whose peer has gone silent.
// It passes their completions on to the test.
type stuck struct{ btl.Module }

var stuckOperations = make(chan btl.Completion, 2)

func init() {
	btl.Register(btl.Factory{Name: "stuck", Exclusivity: 501, Open: func(cfg btl.Config) (btl.Module, error) {
		if !cfg.Requested {
			return nil, btl.ErrUnavailable
		}
		m, err := stuckCarrier.Open(cfg)
		return stuck{m}, err
	}})
}

var stuckCarrier btl.Factory

type stuckMemory struct{}

func (stuck) Register(btl.Memory) (btl.Registration, error) { return stuckMemory{}, nil }
func (stuck) Resolve(btl.Peer, []byte) (btl.Remote, error)  { return stuckMemory{}, nil }

func (stuckMemory) Key() []byte                              { return []byte{1} }
func (stuckMemory) Close()                                   {}
func (stuckMemory) Put(_ []byte, _ int, done btl.Completion) { stuckOperations <- done }
func (stuckMemory) Get(_ []byte, _ int, done btl.Completion) { stuckOperations <- done }
func (stuckMemory) Flush(done btl.Completion)                { stuckOperations <- done }

func TestAFailureSaysThatTheTransportStillHasTheBuffer(t *testing.T) {
	stuckCarrier = btltest.Registered(t, "tcp")
	silent := errors.New("its link is silent")
	for _, how := range []string{"get", "put"} {
		for _, inParts := range []bool{false, true} {
			for _, lostFirst := range []bool{false, true} {
				t.Run(fmt.Sprintf("%s,parts=%v,lostFirst=%v", how, inParts, lostFirst), func(t *testing.T) {
					values := settings.Values{settings.BTL: "stuck", settings.Rendezvous: how}
					from, to := newSide(t, 0, values), newSide(t, 1, values)
					introduce(t, from, to)
					send, m := from.send(to, "", make([]byte, 100)), to.next()
					var receive *Request
					if inParts {
						to.part(m, 0, make([]byte, 50))
						receive = to.part(m, 50, make([]byte, 50))
					} else {
						to.do(func() { receive = m.Receive(make([]byte, 100)) })
					}
					last := <-stuckOperations
					var first btl.Completion
					if inParts {
						first, last = last, <-stuckOperations
					}
					s, r := to, receive
					if how == "put" {
						s, r = from, send
					}
					s.do(func() {
						if lostFirst {
							s.process.Fail(r.peer, silent)
						}
						if first != nil {
							first.Complete(silent)
						}
						last.Complete(errors.Join(silent, btl.ErrMemoryInUse))
						s.process.Fail(r.peer, silent)
					})
					err := s.wait(r)
					assert.ErrorIs(t, err, silent)
					assert.ErrorIs(t, err, btl.ErrMemoryInUse)
				})
			}
		}
	}
}
