package service

import (
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/internal/offload"
)

func TestALauncherThatIsDroppedCallsAgain(t *testing.T) {
	s, _ := serve(t)
	relay, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer relay.Close()
	go func() {
		first, err := relay.Accept()
		if !assert.NoError(t, err) {
			return
		}
		time.Sleep(600 * time.Millisecond) // longer than a lobby keeps every caller
		first.Close()
		second, err := relay.Accept()
		if err != nil {
			return
		}
		defer second.Close()
		service, err := net.Dial("tcp", s.Address())
		if !assert.NoError(t, err) {
			return
		}
		defer service.Close()
		go func() { _, _ = io.Copy(service, second) }()
		_, _ = io.Copy(second, service)
	}()
	session, err := offload.Dial(t.Context(), relay.Addr().String(), testSpec())
	require.NoError(t, err)
	_, err = session.Close()
	assert.NoError(t, err)
}

func TestACallerThatTalksWithoutProvingItselfIsDropped(t *testing.T) {
	s, _ := serve(t)
	conn, err := net.Dial("tcp", s.Address())
	require.NoError(t, err)
	defer conn.Close()
	require.NoError(t, conn.SetDeadline(time.Now().Add(10*time.Second)))
	// Two records of 16 KiB, which are the start of a ClientHello of 60 KiB.
	record := append([]byte{22, 3, 1, 0x40, 0, 1, 0, 0xf0, 0}, make([]byte, 16<<10-4)...)
	_, _ = conn.Write(append(record, record...)) // the service may hang up before the end
	_, err = io.ReadAll(conn)
	assert.NotErrorIs(t, err, os.ErrDeadlineExceeded)
}
