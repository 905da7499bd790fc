package device_test

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/device"
	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/pml"
)

// An unreceivedCount is a pml.Auditor.
type unreceivedCount int

func (n *unreceivedCount) Unreceived(uint64, btl.PeerID, pml.Envelope, int) { *n++ }
func (*unreceivedCount) CollectiveFailed(uint64)                            {}

// auditedStations returns two whose context is an application's. Among 1,024 ranks a sender starts without credit, so its
// first message is fetched on loan.
func auditedStations(t *testing.T, ranks int, how string) ([2]*station, *unreceivedCount) {
	values := settings.Values{settings.BTL: "tcp", settings.Rendezvous: how, settings.Buffer: "512KiB", settings.DeviceBuffer: strconv.Itoa(smallestPool)}
	pair, unreceived := newStationsAmong(t, ranks, btl.ROCmMemory, values), new(unreceivedCount)
	for _, s := range pair {
		s.do(func() { s.layer.Auditor, s.messages = unreceived, s.layer.Context(pml.Closable) })
	}
	return pair, unreceived
}

// catchUp returns when the second station has handled what the first has sent.
func catchUp(pair [2]*station) {
	for _, s := range pair {
		own := s.messages
		s.do(func() { s.messages = s.layer.Context(1) })
		defer func() { s.messages = own }()
	}
	pass(pair, []byte{1}, []byte{0})
}

func TestAnOfferIsFetchedAheadOfItsReceive(t *testing.T) {
	t.Parallel()
	for _, how := range []string{"auto", "get", "put"} {
		for _, fault := range []error{nil, errMessageFault} {
			pair, _ := auditedStations(t, 1024, how)
			from, to, data, blank := pair[0], pair[1], pattern(5000, 1), pattern(5000, 2)
			out, in := upload(t, from.d, data), upload(t, to.d, blank)
			from.atCopy(2, func() error { return fault })
			assert.ErrorIs(t, from.wait(from.send(out)), fault)
			assert.NoError(t, device.Copy(out, blank))
			if err := to.wait(to.receive(in)); fault == nil {
				assert.NoError(t, err)
				assert.Equal(t, data, download(t, in))
			} else {
				assert.ErrorContains(t, err, "failed on the other side")
				assert.Equal(t, blank, download(t, in))
			}
			from.checkPool(out)
			pass(pair, out, in)
		}
	}
}

func TestOnlyAMessageWhoseSendSucceededCountsAsUnreceived(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		ranks       int
		closedFirst bool
	}{{2, true}, {2, false}, {1024, false}} {
		for fault, want := range map[error]unreceivedCount{nil: 1, errMessageFault: 0} {
			t.Run(fmt.Sprint(c, fault), func(t *testing.T) {
				pair, unreceived := auditedStations(t, c.ranks, "auto")
				from, to := pair[0], pair[1]
				out := upload(t, from.d, pattern(100, 1))
				if c.closedFirst {
					to.do(to.messages.Close)
				}
				from.atCopy(1, func() error { return fault })
				assert.ErrorIs(t, from.wait(from.send(out)), fault)
				catchUp(pair)
				to.do(func() {
					to.messages.Close()
					assert.Equal(t, want, *unreceived)
				})
			})
		}
	}
}
