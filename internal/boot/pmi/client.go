// Package pmi is package boot's client for PMI-1, the line protocol of Hydra's mpiexec and of srun --mpi=pmi2.
package pmi

import (
	"bufio"
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// chunk is the most that one put carries, in characters. Slurm reads no more than 1024 bytes of a line.
const chunk = 512

// A Client is a connection to the launcher. Its methods are safe from any goroutine.
type Client struct {
	Rank, Size int

	conn    net.Conn
	replies chan string
	// leaving says that the connection is expected to end.
	leaving atomic.Bool
	guard   atomic.Pointer[guard]
	kvs     string
	chunk   int

	// mu keeps to one request at a time, since Slurm takes each read for one command.
	mu     sync.Mutex
	broken error
}

// Offered reports whether a launcher has set the process up for PMI-1.
func Offered() bool { return os.Getenv("PMI_FD") != "" || os.Getenv("PMI_PORT") != "" }

// Connect joins the job. If the launcher goes away after that, lost is called.
func Connect(ctx context.Context, lost func(rank int, cause error)) (*Client, error) {
	conn, err := open(ctx)
	if err != nil {
		return nil, err
	}
	// Replies come one at a time, but for the four that answer initack.
	c := &Client{conn: conn, replies: make(chan string, 4)}
	c.leaving.Store(true)
	go c.read(lost)
	if err := c.introduce(ctx); err != nil {
		conn.Close()
		return nil, err
	}
	c.leaving.Store(false)
	return c, nil
}

func open(ctx context.Context) (net.Conn, error) {
	text := os.Getenv("PMI_FD")
	if text == "" {
		return new(net.Dialer).DialContext(ctx, "tcp", os.Getenv("PMI_PORT"))
	}
	// If a wrapper closed the descriptor, its number may now be one of this process's own, which Go marks close-on-exec.
	fd, err := strconv.Atoi(text)
	if flags, fcntlErr := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err != nil || fcntlErr != nil || flags&unix.FD_CLOEXEC != 0 {
		return nil, fmt.Errorf("PMI_FD=%s is not an inherited descriptor: a wrapper closed it, or Init was called before", text)
	}
	f := os.NewFile(uintptr(fd), "PMI_FD")
	defer f.Close()
	return net.FileConn(f)
}

func (c *Client) read(lost func(int, error)) {
	defer close(c.replies)
	lines := bufio.NewScanner(c.conn)
	lines.Buffer(nil, maxLine)
	for lines.Scan() {
		select {
		case c.replies <- lines.Text():
		default: // nobody asked for it
		}
	}
	if !c.leaving.Load() {
		lost(c.Rank, cmp.Or(lines.Err(), io.EOF))
	}
}

func (c *Client) introduce(ctx context.Context) (err error) {
	id, err := c.identity(ctx)
	if err != nil {
		return err
	}
	c.Size, err = id.number("size", maxRanks)
	if err != nil {
		return err
	}
	c.Rank, err = id.number("rank", c.Size-1)
	if err != nil {
		return err
	}
	if _, err := c.call(ctx, "init pmi_version=1 pmi_subversion=1", "response_to_init"); err != nil {
		return err
	}
	maxes, err := c.call(ctx, "get_maxes", "maxes")
	if err != nil {
		return err
	}
	c.chunk = chunk
	if limit, err := maxes.number("vallen_max", 2*chunk); err == nil && limit > 16 {
		c.chunk = min(chunk, limit-1)
	}
	name, err := c.call(ctx, "get_my_kvsname", "my_kvsname")
	c.kvs = name["kvsname"]
	return err
}

// identity returns the rank and the size, which Hydra's port mode keeps out of the environment.
func (c *Client) identity(ctx context.Context) (message, error) {
	if os.Getenv("PMI_FD") != "" {
		return message{"rank": os.Getenv("PMI_RANK"), "size": os.Getenv("PMI_SIZE")}, nil
	}
	if _, err := c.call(ctx, "initack pmiid="+os.Getenv("PMI_ID"), "initack"); err != nil {
		return nil, err
	}
	id := message{}
	for range 3 {
		set, err := c.receive(ctx, "set")
		if err != nil {
			return nil, err
		}
		id["rank"], id["size"] = cmp.Or(set["rank"], id["rank"]), cmp.Or(set["size"], id["size"])
	}
	return id, nil
}

func (c *Client) call(ctx context.Context, request, want string) (message, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.broken != nil {
		return nil, c.broken
	}
	var reply message
	_, err := io.WriteString(c.conn, "cmd="+request+"\n")
	if err == nil {
		reply, err = c.receive(ctx, want)
	}
	if err == nil {
		return reply, nil
	}
	err = fmt.Errorf("PMI %s: %w", strings.Fields(request)[0], err)
	if !errors.Is(err, errRefused) {
		c.broken = err // a late reply would be taken for the next one's
	}
	return nil, err
}

func (c *Client) receive(ctx context.Context, want string) (message, error) {
	select {
	case line, open := <-c.replies:
		if !open {
			return nil, errors.New("the launcher hung up")
		}
		m, err := parse(line)
		if err != nil {
			return nil, err
		}
		return m, m.check(want)
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// Put publishes a value of this rank's, which others can Get after a Fence.
// It travels as its length, a dot and its bytes in hexadecimal, cut into chunks.
func (c *Client) Put(ctx context.Context, key string, value []byte) error {
	if len(value) > maxValue {
		return fmt.Errorf("PMI put: %d bytes are more than the limit of %d", len(value), maxValue)
	}
	text := fmt.Sprintf("%d.%x", len(value), value)
	for part := 0; text != ""; part++ {
		n := min(len(text), c.chunk)
		request := fmt.Sprintf("put kvsname=%s key=%s value=%s", c.kvs, partKey(key, c.Rank, part), text[:n])
		if _, err := c.call(ctx, request, "put_result"); err != nil {
			return err
		}
		text = text[n:]
	}
	return nil
}

// Get returns the value that a rank has Put.
func (c *Client) Get(ctx context.Context, rank int, key string) ([]byte, error) {
	first, err := c.get(ctx, partKey(key, rank, 0))
	if err != nil {
		return nil, err
	}
	length, digits, _ := strings.Cut(first, ".")
	n, err := message{"length": length}.number("length", maxValue)
	if err != nil {
		return nil, err
	}
	text := []byte(digits)
	for part := 1; len(text) < 2*n; part++ {
		more, err := c.get(ctx, partKey(key, rank, part))
		if err != nil || more == "" {
			return nil, cmp.Or(err, io.ErrUnexpectedEOF)
		}
		text = append(text, more...)
	}
	return hex.AppendDecode(nil, text)
}

func partKey(key string, rank, part int) string { return fmt.Sprintf("%s-%d-%d", key, rank, part) }

func (c *Client) get(ctx context.Context, key string) (string, error) {
	reply, err := c.call(ctx, fmt.Sprintf("get kvsname=%s key=%s", c.kvs, key), "get_result")
	return reply["value"], err
}

// Fence returns when every rank has called it.
func (c *Client) Fence(ctx context.Context) error {
	_, err := c.call(ctx, "barrier_in", "barrier_out")
	return err
}

// Abort has the launcher kill the job. It does not wait its turn, since another goroutine may be in a Fence.
func (c *Client) Abort(code int, _ string) {
	c.leaving.Store(true)
	fmt.Fprintf(c.conn, "cmd=abort exitcode=%d\n", code)
	c.dismissGuard()
}

// Close hangs up. If the rank has not finished, its guard then ends the job.
func (c *Client) Close(finished bool) error {
	c.leaving.Store(true)
	defer c.conn.Close()
	if !finished {
		if g := c.guard.Swap(nil); g != nil {
			g.input.Close()
		}
		return nil
	}
	c.dismissGuard()
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	_, err := c.call(ctx, "finalize", "finalize_ack")
	return err
}
