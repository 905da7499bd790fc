//go:build ucx && cgo && linux

package ucx_test

import (
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml"
	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/testenv"
)

// startProcess returns a process without a launcher, and a channel with an element for each of its messages and losses.
func startProcess(t *testing.T, id btl.PeerID) (*bml.Process, <-chan error) {
	proc, err := bml.Open(bml.Config{Self: id, Ranks: 2, Settings: settings.Values{settings.BTL: "ucx", settings.LinkTimeout: "1h"}})
	require.NoError(t, err)
	events := make(chan error, 2)
	proc.Handle(0x80, func(btl.PeerID, []byte) error {
		events <- nil
		return nil
	})
	proc.OnLoss = func(_ btl.PeerID, cause error) { events <- cause }
	proc.Start(nil)
	t.Cleanup(func() { require.NoError(t, proc.Close()) })
	return proc, events
}

func greet(from *bml.Process, to btl.PeerID) {
	from.Engine.Lock()
	defer from.Engine.Unlock()
	from.Peer(to).Send(0x80, nil)
	from.Engine.Push()
}

func TestAnIdlePeersDeathIsNoticedOverVerbs(t *testing.T) {
	testenv.Verbs(t)
	const survivorVar = "TEST_SURVIVOR"
	if address := os.Getenv(survivorVar); address != "" {
		victim, events := startProcess(t, 1)
		require.NoError(t, gob.NewEncoder(os.NewFile(3, "address")).Encode(victim.Address()))
		victim.Engine.Lock()
		_, err := victim.Introduce([]byte(address))
		require.NoError(t, err)
		victim.Engine.Unlock()
		greet(victim, 0)
		require.NoError(t, <-events)
		greet(victim, 0)
		time.Sleep(time.Hour)
	}
	survivor, events := startProcess(t, 0)
	r, w, err := os.Pipe()
	require.NoError(t, err)
	defer r.Close()
	victim := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	victim.Env, victim.ExtraFiles = append(os.Environ(), survivorVar+"="+string(survivor.Address())), []*os.File{w}
	require.NoError(t, errors.Join(victim.Start(), w.Close()))
	var address []byte
	require.NoError(t, gob.NewDecoder(r).Decode(&address))
	survivor.Engine.Lock()
	_, err = survivor.Introduce(address)
	survivor.Engine.Unlock()
	require.NoError(t, err)
	require.NoError(t, <-events)
	// After this round trip nothing is under way, whose failure would give the death away.
	greet(survivor, 1)
	require.NoError(t, <-events)

	require.NoError(t, victim.Process.Kill())
	require.Error(t, victim.Wait())
	select {
	case err := <-events:
		// A ping that meets the process as it exits is refused by its device.
		require.Regexp(t, "it is silent over UCX|reset by remote peer", fmt.Sprint(err))
	case <-time.After(25 * time.Second): // UCX's own timeout is 30 s
		t.Fatal("the death goes unnoticed")
	}
}
