package bml

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/directory"
	"github.com/gorun-hpc/mpi/internal/bml/optional"
	"github.com/gorun-hpc/mpi/internal/settings"
)

// witnessUser makes any module ask for a witness.
type witnessUser struct{ btl.Module }

func (witnessUser) UseWitness(optional.Witness) {}

func startWitnessed(t *testing.T, transports string) (asker, peer *Process) {
	var processes [2]*Process
	for i := range processes {
		proc, err := Open(Config{Self: btl.PeerID(i), Ranks: 2, InProcess: true, Settings: settings.Values{settings.BTL: transports}})
		require.NoError(t, err)
		proc.transports[0].Module.Module = witnessUser{proc.transports[0].Module.Module}
		proc.openWitness()
		proc.address = proc.makeAddress()
		processes[i] = proc
	}
	table := directory.NewTable([]directory.Entry{processes[0].Entry(), processes[1].Entry()})
	for _, proc := range processes {
		proc.Start(table.Directory())
	}
	t.Cleanup(func() { assert.NoError(t, processes[0].Close()) })
	return processes[0], processes[1]
}

func TestTheWitnessTellsARunningPeerFromAStoppedAndADeadOne(t *testing.T) {
	for _, transports := range []string{"self", "self,tcp"} {
		asker, peer := startWitnessed(t, transports)
		var testimony optional.Testimony
		var err error
		ask := func(alive time.Time) {
			locked(asker, func() {
				testimony, err = asker.witness.Ask(1, alive)
				asker.Engine.Push()
			})
		}
		askFor := func(limit time.Duration) {
			ask(time.Time{})
			for end := time.Now().Add(limit); testimony != optional.Runs && err == nil && time.Now().Before(end); ask(time.Time{}) {
				time.Sleep(time.Millisecond)
			}
		}
		locked(peer, func() { askFor(100 * time.Millisecond) })
		assert.Equal(t, optional.Unanswered, testimony)
		assert.NoError(t, err)

		askFor(time.Minute)
		assert.Equal(t, optional.Runs, testimony)

		require.NoError(t, peer.Close())
		assert.Eventually(t, func() bool { ask(time.Time{}); return err != nil }, time.Minute, time.Millisecond)
		locked(asker, func() { assert.False(t, asker.Failed(1), "the verdict is the asking transport's") })
		ask(time.Now())
		assert.NoError(t, err, "the peer has been heard since")
	}
}

func TestAStandbyTransportCarriesNoMessages(t *testing.T) {
	asker, peer := startWitnessed(t, "self")
	defer peer.Close()
	locked(asker, func() { assert.ErrorIs(t, asker.Peer(1).Err(), btl.ErrUnreachable) })
}

func TestOnlyAFallbackIsWarnedOf(t *testing.T) {
	var warnings []string
	proc := &Process{Config: Config{Warn: func(text string) { warnings = append(warnings, text) }}}
	proc.warnOfFallback("fabric", btl.ErrUnavailable)
	proc.warnOfFallback("fabric", &optional.Fallback{Err: btl.ErrUnavailable, Reason: "its port is down"})
	assert.Equal(t, []string{"transport fabric is passed over: its port is down"}, warnings)
}

// A peer that is merely stopped looks the same to a witness that cannot connect to it.
func TestAWitnessWithoutAConnectionHasNoProof(t *testing.T) {
	for name, c := range map[string]struct{ noRoute, supervised, verdict bool }{
		"no route":                        {noRoute: true},
		"refused, and the launcher tells": {supervised: true},
		"refused, and nobody else tells":  {verdict: true},
	} {
		t.Run(name, func(t *testing.T) {
			asker, peer := startWitnessed(t, "self")
			require.NoError(t, peer.Close())
			locked(asker, func() {
				asker.Supervised = c.supervised
				if c.noRoute {
					a, err := parseAddress(peer.Address())
					require.NoError(t, err)
					a.Witness[0]++ // another locality, to which its loopback address means nothing
					asker.addresses[1], err = json.Marshal(a)
					require.NoError(t, err)
				}
			})
			var testimony optional.Testimony
			var err error
			require.Eventually(t, func() (ended bool) {
				locked(asker, func() {
					testimony, err = asker.witness.Ask(1, time.Time{})
					ended = asker.witness.inquiries[1].err != nil
				})
				return ended
			}, time.Minute, time.Millisecond)
			assert.Equal(t, c.verdict, err != nil, err)
			assert.Equal(t, optional.OutOfReach, testimony)
		})
	}
}
