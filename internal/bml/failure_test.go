package bml

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/directory"
	"github.com/gorun-hpc/mpi/internal/settings"
)

func TestTheDeathOfAPeerThatCouldNotBeConnectedIsStillAnnounced(t *testing.T) {
	var processes [2]*Process
	for i := range processes {
		var err error
		processes[i], err = Open(Config{Self: btl.PeerID(i), Ranks: 2, Settings: settings.Values{settings.BTL: "self"}})
		require.NoError(t, err)
		defer processes[i].Close()
	}
	n := processes[0]
	var announced []btl.PeerID
	n.OnFailure(func(peer btl.PeerID, _ error) { announced = append(announced, peer) })
	n.Start(directory.NewTable([]directory.Entry{n.Entry(), processes[1].Entry()}).Directory())
	n.Engine.Lock()
	defer n.Engine.Unlock()
	require.ErrorIs(t, n.Peer(1).Err(), btl.ErrUnreachable)
	n.Fail(1, errors.New("killed"))
	n.Fail(1, errors.New("killed"))
	assert.Equal(t, []btl.PeerID{1}, announced)
}

func TestTLSRulesOutPlainTextBetweenHosts(t *testing.T) {
	factories := []btl.Factory{{Name: "sm", Reach: btl.SameHost}, {Name: "fabric"}, {Name: "tcp"}}
	choices, err := choose(settings.Values{settings.TLS: "1"}, factories, false)
	require.NoError(t, err)
	require.Len(t, choices, 2)
	assert.Equal(t, []string{"sm", "tcp"}, []string{choices[0].Name, choices[1].Name})
	_, err = choose(settings.Values{settings.TLS: "1", settings.BTL: "fabric,tcp"}, factories, false)
	assert.ErrorContains(t, err, "take fabric out of GORUN_BTL")
	_, err = choose(settings.Values{settings.TLS: "yes"}, factories, false)
	assert.ErrorContains(t, err, `GORUN_TLS="yes"`)
}
