package bml

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/settings"
)

// A closeObserver is a task and a transport, which notes what is done to it once the process has failed its peers.
type closeObserver struct {
	btl.Module
	proc   *Process
	events []string
}

func (w *closeObserver) Advance() (moved, more bool) {
	if w.proc.Peer(0).Err() != nil {
		w.events = append(w.events, "advance")
	}
	return false, true
}

func (*closeObserver) Arm() bool { return true }

func (w *closeObserver) Close() error {
	w.events = append(w.events, "close")
	return w.Module.Close()
}

// Only an open transport can wait for a neighbour that is reading a task's buffer.
func TestTasksSeeTheEndBeforeAndAfterTheTransportsClose(t *testing.T) {
	proc, err := Open(Config{Ranks: 1, Settings: settings.Values{settings.BTL: "self"}})
	require.NoError(t, err)
	w := &closeObserver{Module: proc.transports[0].Module.Module, proc: proc}
	proc.transports[0].Module.Module = w
	proc.AddTask(w)
	proc.Start(nil)
	require.NoError(t, proc.Close())
	assert.Equal(t, []string{"advance", "close", "advance"}, w.events)
}
