package sock

import (
	"io"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// door returns a function that connects to a lobby with the given number of places, and returns both ends.
func door(t *testing.T, places int) func() (net.Conn, *Caller) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	lobby := NewLobby()
	lobby.places = places
	return func() (net.Conn, *Caller) {
		conn, err := net.Dial("tcp", listener.Addr().String())
		require.NoError(t, err)
		t.Cleanup(func() { conn.Close() })
		caller, err := lobby.Accept(listener, func(c net.Conn) (net.Conn, error) { return c, nil })
		require.NoError(t, err)
		t.Cleanup(func() { caller.Close() })
		return conn, caller
	}
}

func TestTheOldestUnprovenCallerMakesWay(t *testing.T) {
	call := door(t, 2)
	peer, admitted := call()
	require.NoError(t, admitted.Admit())
	began := time.Now()
	stranger, oldest := call()
	_, second := call()
	_, third := call()

	_, err := stranger.Read(make([]byte, 1))
	assert.True(t, Dropped(err, began), "%v after %v", err, time.Since(began))
	assert.Error(t, oldest.Admit())
	assert.NoError(t, second.Admit())
	assert.NoError(t, third.Admit())
	_, err = peer.Write([]byte{1})
	require.NoError(t, err)
	_, err = admitted.Read(make([]byte, 1))
	assert.NoError(t, err)
}

func TestOnlySoMuchIsReadBeforeAdmission(t *testing.T) {
	conn, caller := door(t, 1)()
	_, err := conn.Write(make([]byte, MaxCallerBytes+10))
	require.NoError(t, err)
	conn.Close()
	read, err := io.ReadAll(caller)
	assert.ErrorIs(t, err, errTooManyBytes)
	assert.Len(t, read, MaxCallerBytes)

	require.NoError(t, caller.Admit())
	read, err = io.ReadAll(caller)
	assert.NoError(t, err)
	assert.Len(t, read, 10)
}
