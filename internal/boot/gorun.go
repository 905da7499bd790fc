package boot

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gorun-hpc/mpi/internal/bml/directory"
	"github.com/gorun-hpc/mpi/internal/boot/audit"
	"github.com/gorun-hpc/mpi/internal/boot/control"
	"github.com/gorun-hpc/mpi/internal/boot/stacks"
	"github.com/gorun-hpc/mpi/internal/offload"
	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/sys/sock"
	"github.com/gorun-hpc/mpi/internal/trace"
)

// flushTimeout bounds the wait for a final message to reach the launcher.
const flushTimeout = 2 * time.Second

// A gorunClient is a rank's line to gorun, through the agent on its host.
type gorunClient struct {
	watchers
	conn *control.Conn
	job  Job

	feed           atomic.Pointer[trace.Feed]
	joined, closed atomic.Bool
	// leaving says that Finish has returned, so that the transports are about to close.
	leaving     atomic.Bool
	troubleSeen [PeerLost + 1]sync.Once
	// exchanged closes once addresses or exchangeErr is set.
	exchanged, finished chan struct{}
	addresses           Addresses
	exchangeErr         error
	table               mappedTable
	verdicts            verdicts
}

func dialGorun(ctx context.Context, address string) (Launcher, error) {
	rank, err := envInt(settings.Rank)
	if err != nil {
		return nil, err
	}
	program, err := offload.OwnProgram()
	if err != nil {
		return nil, err
	}
	c := &gorunClient{exchanged: make(chan struct{}), finished: make(chan struct{}), verdicts: newVerdicts()}
	err = sock.CallUnix(ctx, address, func(conn *net.UnixConn) (err error) {
		if err := control.CheckPeer(conn); err != nil {
			return err
		}
		c.conn = control.New(conn, conn)
		c.job, err = greet(ctx, c.conn, rank, program)
		c.job.Ancestor = control.PeerProcess(conn) // the agent, by its id in this rank's PID namespace
		if err != nil {
			c.conn.Close()
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	go c.listen()
	return c, nil
}

func greet(ctx context.Context, conn *control.Conn, rank int, program *offload.Program) (Job, error) {
	conn.Send(Hello{Version: Version, Rank: rank, Procedures: program != nil})
	m, err := conn.Receive(ctx)
	if _, asked := m.(WhichProgram); asked && program != nil {
		conn.Send(Program(*program))
		m, err = conn.Receive(ctx)
	}
	if err != nil {
		return Job{}, err
	}
	welcome, ok := m.(Welcome)
	switch {
	case !ok:
		return Job{}, fmt.Errorf("unexpected greeting %T", m)
	case welcome.Refusal != "":
		return Job{}, errors.New(welcome.Refusal)
	}
	return welcome.Job, nil
}

func (c *gorunClient) listen() {
	for {
		m, err := c.conn.Receive(context.Background())
		if err != nil {
			if !c.closed.Load() {
				exitOrphaned(c.job.Rank, "gorun", err)
			}
			return
		}
		switch m := m.(type) {
		case Addresses:
			c.endExchange(m, nil)
		case audit.Verdict:
			c.verdicts <- m
		case Finished:
			close(c.finished)
		case PeerFailed:
			cause := errors.New(m.Cause)
			c.endExchange(Addresses{}, &RankError{Rank: m.Rank, Cause: cause})
			c.rankFailed(m.Rank, cause)
		case Probe:
			// A rank whose Init fails never gets an observer, and so does not answer.
			c.deliver(func(Observer) {
				if !c.leaving.Load() {
					c.conn.Send(Alive(m))
				}
			})
		case SampleTaken:
			c.feed.Load().Taken()
		case WrapUp:
			go func() {
				c.feed.Load().WrapUp()
				c.conn.Send(WrappedUp{})
			}()
		case Describe:
			// A stuck rank may hold a lock that Describe needs, and must still notice gorun's death.
			go func() {
				waits := c.waits()
				c.conn.Send(Description{Serial: m.Serial, Text: withStacks(waits, stacks.Take(), c.job.Size)})
			}()
		}
	}
}

// exitOrphaned ends a rank whose launcher has died, since nobody else is left to do it.
func exitOrphaned(rank int, launcher string, cause error) {
	// Standard error may be a full pipe that nobody reads any more.
	time.AfterFunc(time.Second, func() { os.Exit(1) })
	fmt.Fprintf(os.Stderr, "mpi: rank %d lost its connection to %s (%v) and exits\n", rank, launcher, cause)
	os.Exit(1)
}

func (c *gorunClient) endExchange(addresses Addresses, err error) {
	select {
	case <-c.exchanged:
	default:
		c.addresses, c.exchangeErr = addresses, err
		close(c.exchanged)
	}
}

func (c *gorunClient) Job() Job { return c.job }

func (c *gorunClient) Exchange(ctx context.Context, entry directory.Entry) (*directory.Directory, error) {
	if c.joined.Swap(true) {
		return nil, errExchangedTwice
	}
	defer c.waitIn(WaitingForRanks)()
	c.conn.Send(Address{Entry: entry})
	if err := await(ctx, c.exchanged); err != nil {
		return nil, err
	}
	if c.exchangeErr != nil {
		return nil, c.exchangeErr
	}
	return c.table.open(ctx, c.addresses)
}

func (c *gorunClient) Finish(ctx context.Context) error {
	defer c.waitIn(waitingToFinish)()
	defer c.leaving.Store(true)
	c.conn.Send(Finishing{})
	return await(ctx, c.finished)
}

func (c *gorunClient) Lost(peer int, cause error) {
	if !c.leaving.Load() {
		c.conn.Send(Loss{Peer: peer, Cause: cause.Error()})
	}
}

func (c *gorunClient) ReportTrouble(t Trouble) {
	if t == NoTrouble {
		return
	}
	c.troubleSeen[t].Do(func() {
		c.conn.Send(TroubleSeen{Trouble: t})
		c.conn.Flush(flushTimeout)
	})
}

func (c *gorunClient) Abort(f Failure) {
	c.conn.Send(f)
	c.conn.Flush(flushTimeout)
}

func (c *gorunClient) Warn(text string)        { c.conn.Send(Warning{Text: text}) }
func (c *gorunClient) WarnOfHost(text string)  { c.conn.Send(Warning{Text: text, OfHost: true}) }
func (c *gorunClient) Connected() bool         { return !c.closed.Load() }
func (c *gorunClient) Attach(feed *trace.Feed) { c.feed.Store(feed) }
func (c *gorunClient) Deliver(s trace.Sample)  { c.conn.Send(Sample{Sample: s}) }
func (c *gorunClient) Flush()                  { c.conn.Flush(flushTimeout) }

func (c *gorunClient) Close(report *trace.Stats) error {
	c.closed.Store(true)
	c.table.close()
	if report != nil {
		c.conn.Send(Counters{Report: *report})
	}
	c.conn.Close()
	c.conn.Flush(flushTimeout)
	return nil
}

// envInt reads a launcher's variable that holds a count or an index.
func envInt(name string) (int, error) {
	n, err := strconv.Atoi(os.Getenv(name))
	if err != nil || n < 0 {
		return 0, fmt.Errorf("%s=%q: want a number, 0 or more", name, os.Getenv(name))
	}
	return n, nil
}
