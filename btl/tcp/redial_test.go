package tcp

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/sys/sock"
)

// hasty starts a process with the shortest timeout.
func hasty(t *testing.T, id btl.PeerID, tls string) *process {
	p := &process{t: t, woken: make(chan struct{}, 64)}
	var err error
	p.connector, err = newConnector(btl.Config{
		Self: id, Secret: testSecret, Wake: func() { p.woken <- struct{}{} },
		Settings: map[string]string{settings.LinkTimeout: "1s", settings.TLS: tls},
	})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, p.close()) })
	return p
}

// A stall is a proxy that holds up one direction after so many bytes, as if its sender had been stopped there.
type stall struct {
	ofDialler bool
	after     int
	// reached gets a value for each connection that is held up, until resume is closed.
	reached, resume chan struct{}
}

func (s stall) before(t *testing.T, listener *process) address {
	proxy, err := net.ListenTCP("tcp", &net.TCPAddr{IP: loopback4.AsSlice()})
	require.NoError(t, err)
	t.Cleanup(func() { proxy.Close() })
	pass := func(to, from net.Conn, held bool) {
		defer to.Close()
		if held {
			_, _ = io.CopyN(to, from, int64(s.after))
			s.reached <- struct{}{}
			<-s.resume
		}
		_, _ = io.Copy(to, from)
	}
	go func() {
		for {
			from, err := proxy.Accept()
			if err != nil {
				return
			}
			to, err := net.Dial("tcp", listener.address.local.String())
			if !assert.NoError(t, err) {
				return
			}
			go pass(to, from, s.ofDialler)
			go pass(from, to, !s.ofDialler)
		}
	}()
	return elsewhere(proxy.Addr().(*net.TCPAddr).AddrPort())
}

func connected(t *testing.T, name string, ends ...*process) {
	t.Helper()
	for _, p := range ends {
		require.NoError(t, p.outcome().err, name)
	}
}

func TestEitherEndMayStopAtAnyStepOfTheHandshake(t *testing.T) {
	t.Parallel()
	greeted := binary.Size(greeting{})
	proved := greeted + 32
	pairs, resume := map[string][]*process{}, make(chan struct{})
	// The last two steps are in the handshake of TLS.
	for _, after := range []int{0, greeted, proved, proved + 1 + endSize, proved + 100} {
		for _, ofDialler := range []bool{true, false} {
			for id := range btl.PeerID(2) {
				dialler, listener := hasty(t, id, "1"), hasty(t, 1-id, "1")
				s := stall{ofDialler, after, make(chan struct{}, 16), resume}
				dialler.dial(1-id, s.before(t, listener))
				<-s.reached
				pairs[fmt.Sprintf("%d dials, %+v", id, s)] = []*process{dialler, listener}
			}
		}
	}
	time.Sleep(2 * time.Second)
	close(resume)
	for name, ends := range pairs {
		connected(t, name, ends...)
	}
}

func TestAPeerThatStrangersCrowdOutCallsAgain(t *testing.T) {
	t.Parallel()
	var cases sync.WaitGroup
	defer cases.Wait()
	for id := range btl.PeerID(2) {
		cases.Go(func() {
			t.Run(fmt.Sprint(id, " dials"), func(t *testing.T) {
				dialler, listener := start(t, id, testSecret), start(t, 1-id, testSecret)
				// The dialler has sent its proof, and the listener never gets it.
				s := stall{true, binary.Size(greeting{}), make(chan struct{}, 16), make(chan struct{})}
				resume := sync.OnceFunc(func() { close(s.resume) })
				defer resume()
				dialler.dial(1-id, s.before(t, listener))
				<-s.reached
				oldest := listener.rawDial()
				for range sock.MaxCallers {
					listener.rawDial()
				}
				require.NoError(t, oldest.SetDeadline(time.Now().Add(10*time.Second)))
				_, err := oldest.Read(make([]byte, 1))
				require.ErrorIs(t, err, io.EOF, "the listener holds too many")
				<-s.reached
				resume()
				connected(t, "", dialler, listener)
			})
		})
	}
}

func TestAListenerThatHangsUpAtOnceIsNotCalledForEver(t *testing.T) {
	foreign, err := net.ListenTCP("tcp", &net.TCPAddr{IP: loopback4.AsSlice()})
	require.NoError(t, err)
	defer foreign.Close()
	go func() {
		for conn, err := foreign.Accept(); err == nil; conn, err = foreign.Accept() {
			_, _ = readGreeting(conn)
			conn.Close()
		}
	}()
	dialler := hasty(t, 0, "0")
	dialler.dial(1, elsewhere(foreign.Addr().(*net.TCPAddr).AddrPort()))
	assert.ErrorContains(t, dialler.outcome().err, "EOF")
}
