package join

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/gorun-hpc/mpi/cmd/gorun/internal/agent"
	"github.com/gorun-hpc/mpi/cmd/gorun/internal/program"
	"github.com/gorun-hpc/mpi/cmd/internal/proto"
	"github.com/gorun-hpc/mpi/internal/sys/sock"
)

func TestMain(m *testing.M) {
	if len(os.Args) == 2 && os.Args[1] == proto.ModeAgent {
		os.Exit(agent.Main())
	}
	os.Exit(m.Run())
}

var (
	ours   = Channel{Secret: []byte(strings.Repeat("a", 32)), Timeout: time.Minute}
	theirs = Channel{Secret: []byte(strings.Repeat("b", 32)), Timeout: time.Minute}
)

func listen(t *testing.T, ch Channel) (*Listener, string) {
	l, err := ch.Listen("127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(l.Close)
	return l, l.socket.Addr().String()
}

// silent returns an address that takes connections and says nothing.
func silent(t *testing.T) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { l.Close() })
	return l.Addr().String()
}

func TestDialFindsTheListenerAmongOtherAddresses(t *testing.T) {
	t.Parallel()
	l, right := listen(t, ours)
	_, wrong := listen(t, theirs)
	c, err := ours.Dial(t.Context(), []string{silent(t), wrong, right, right}, Greeting{Node: 7, Name: "seven"})
	require.NoError(t, err)
	accepted, err := l.Accept(t.Context())
	require.NoError(t, err)
	assert.Equal(t, Greeting{Node: 7, Name: "seven", Platform: program.Here}, accepted.Greeting)
	fmt.Fprint(c, "hello")
	c.Close()
	text, err := io.ReadAll(accepted)
	require.NoError(t, err)
	assert.Equal(t, "hello", string(text))
}

func TestBothEndsLearnOfAnotherSecret(t *testing.T) {
	t.Parallel()
	l, address := listen(t, ours)
	_, err := theirs.Dial(t.Context(), []string{address}, Greeting{})
	require.ErrorIs(t, err, ErrOtherSecret)
	require.Eventually(t, func() bool { return l.Trouble() == "a caller from 127.0.0.1 had another secret" }, time.Minute, time.Millisecond)
}

func TestAThousandCallersGetPastSilentStrangers(t *testing.T) {
	t.Parallel()
	l, address := listen(t, ours)
	for i := range sock.MaxCallers + 10 {
		stranger, err := net.Dial("tcp", address)
		require.NoError(t, err)
		defer stranger.Close()
		if i%50 == 0 {
			fmt.Fprint(stranger, "GET / HTTP/1.0\r\n\r\n")
		}
	}
	const callers = 1000
	var calls errgroup.Group
	for node := range callers {
		calls.Go(func() error {
			c, err := ours.Dial(t.Context(), []string{address}, Greeting{Node: node})
			if err == nil {
				c.Close()
			}
			return err
		})
	}
	require.NoError(t, calls.Wait())
	came := map[int]bool{}
	for range callers {
		c, err := l.Accept(t.Context())
		require.NoError(t, err)
		came[c.Greeting.Node] = true
		c.Close()
	}
	assert.Len(t, came, callers)
}

func TestAnAgentRunsOverAConnection(t *testing.T) {
	t.Parallel()
	l, address := listen(t, ours)
	c, err := ours.Dial(t.Context(), []string{address}, Greeting{})
	require.NoError(t, err)
	served := make(chan error)
	go func() { served <- c.Serve(context.Background()) }()
	accepted, err := l.Accept(t.Context())
	require.NoError(t, err)
	a, err := accepted.Agent(t.Context())
	require.NoError(t, err)
	assert.Equal(t, proto.OwnRoom(), a.Room)

	a.Send(proto.Start{})
	m, err := a.Receive(t.Context())
	require.NoError(t, err)
	assert.Equal(t, proto.Errorf(proto.StatusFailed, "gorun sent proto.Start in place of proto.Plan"), m)
	_, err = a.Receive(t.Context())
	require.ErrorContains(t, a.Lost(err), "the connection closed")
	assert.EqualError(t, <-served, "the agent exited with status 1")
}
