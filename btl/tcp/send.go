package tcp

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
	"github.com/gorun-hpc/mpi/internal/sys/sock"
)

// A frame is a little-endian word, tag<<24 | length, and then the message.
const (
	frameHeader = 4
	// own, in a frame's word, marks one of the transport's own. Its tag is a signal, and its length the argument.
	own        = 1 << 23
	alignment  = 64
	maxPadding = frameHeader + alignment - 1
	maxMessage = 64<<10 + 4<<10
	maxPiece   = 512 << 10
	// maxUnsent is the amount of output beyond which the socket must take some first.
	maxUnsent = 128 << 10
)

const noFD sock.FD = -1

// A conn is the connection of one lane. A peer's first takes output before its socket exists.
type conn struct {
	m        *module
	endpoint *endpoint
	peer     btl.PeerID
	fd       sock.FD
	err      error
	// readable says that err came from writing, so that input may remain.
	readable bool
	input

	// index is its place in the module's live connections.
	index int
	// watched is what the module's set watches it for.
	watched sock.Interest

	// out[sent:] has yet to be written. Once all has been, out is nil.
	out      []byte
	sent     int
	reserved int
	dirty    bool
	// stuck says that the socket was full, and is being watched for room.
	stuck bool
	// starved says that a message was refused, and that the output has not drained since.
	starved bool

	lane
}

func (c *conn) unsent() int { return len(c.out) - c.sent }

func (c *conn) openOutput() {
	if c.out == nil {
		c.out = c.m.buffers.take()
	}
}

func (c *conn) Reserve(n int) []byte {
	if c.unsent()+n > maxUnsent && !c.drain() {
		return nil
	}
	c.openOutput()
	c.reserved = len(c.out)
	c.out = slices.Grow(c.out, frameHeader+n)[:c.reserved+frameHeader+n]
	binary.LittleEndian.PutUint32(c.out[c.reserved:], uint32(n))
	return c.out[c.reserved+frameHeader:]
}

func (c *conn) Commit(tag btl.Tag) {
	c.out[c.reserved+frameHeader-1] = byte(tag)
	if !c.dirty {
		c.dirty = true
		c.m.dirty = append(c.m.dirty, c)
	}
}

// drain tries to write all output, and reports whether more can be accepted.
func (c *conn) drain() bool {
	if !c.stuck {
		c.flush()
	}
	c.starved = c.unsent() > 0 || c.fd == noFD
	return !c.starved
}

// SendPiece writes from the caller's memory, behind any small output, and copies only what the socket leaves over.
func (c *conn) SendPiece(tag btl.Tag, id, offset uint64, data []byte) int {
	if (c.stuck || c.fd == noFD || c.err != nil || c.unsent() > maxUnsent) && !c.drain() {
		return 0
	}
	data = data[:min(len(data), maxPiece)]
	var header [frameHeader + btl.PieceHeader]byte
	c.openOutput()
	c.pad(len(header), data)
	binary.LittleEndian.PutUint32(header[:], uint32(tag)<<24|uint32(btl.PieceHeader+len(data)))
	btl.PutPieceHeader(header[frameHeader:], id, offset)
	c.out = append(c.out, header[:]...)
	c.write(data)
	return len(data)
}

// pad adds a frame that makes data, behind the output and a header, lie as far into a cache line of the kernel's buffer
// as it does in its own. Some CPUs copy at half speed between addresses whose offsets in a page differ by a few bytes.
func (c *conn) pad(header int, data []byte) {
	n := (int(raw.Address(data)%alignment) - c.unsent() - frameHeader - header) & (alignment - 1)
	c.out = binary.LittleEndian.AppendUint32(c.out, signalPadding.word(n))
	c.out = append(c.out, make([]byte, n)...)
}

// flush writes what the socket takes of the output, and reports whether it took any.
// After an error the output may lack a piece's data, so no more of it goes.
func (c *conn) flush() bool { return c.unsent() > 0 && c.fd != noFD && c.err == nil && c.write(nil) }

// write sends the output and then extra, keeping what does not go.
func (c *conn) write(extra []byte) bool {
	n, err := c.fd.Write(c.out[c.sent:], extra)
	if err != nil {
		c.fail(err, true)
		return false
	}
	if fromExtra := n - c.unsent(); fromExtra >= 0 {
		c.out, c.sent = append(c.out[:0], extra[fromExtra:]...), 0
	} else {
		c.out = append(c.out, extra...)
		c.sent += n
		if c.sent > c.unsent() { // most of the buffer has been written, so the rest moves to its front
			c.out, c.sent = c.out[:copy(c.out, c.out[c.sent:])], 0
		}
	}
	if stuck := c.unsent() > 0; stuck != c.stuck {
		c.stuck = stuck
		c.rewatch()
	}
	if !c.stuck {
		c.drained()
	}
	return n > 0
}

// drained gives up the output buffer, and has the library told if it waits for room.
func (c *conn) drained() {
	m := c.m
	m.buffers.recycle(c.out)
	c.out = nil
	if !c.starved {
		return
	}
	c.starved = false
	m.announceRoom()
}

func (m *module) announceRoom() {
	if m.armed {
		m.cfg.Wake()
	} else {
		m.roomAgain = true
	}
}

// rewatch tells the set what the connection waits for.
func (c *conn) rewatch() {
	if c.fd == noFD {
		return
	}
	var want sock.Interest
	if c.held == nil {
		want |= sock.Input
	}
	if c.stuck && c.err == nil {
		want |= sock.Output
	}
	if c == c.m.hot {
		want = 0
	}
	if err := c.m.set.Change(c.fd, c.watched, want); err != nil {
		c.fail(err, false)
		return
	}
	c.watched = want
}

// fail ends the connection's output, and unless it is readable its input. The next Poll takes it from there.
func (c *conn) fail(cause error, readable bool) {
	if c.err != nil && (readable || !c.readable) {
		return
	}
	c.err, c.readable = cmp.Or(c.err, cause), readable
	c.m.broken = append(c.m.broken, c)
	c.m.cfg.Wake()
}

// mayRead reports whether more may be read from the socket now.
func (c *conn) mayRead() bool { return c.held == nil && (c.err == nil || c.readable) }

// poll returns the number of directions in which the connection moved.
func (c *conn) poll() int {
	count := 0
	if c.mayRead() && c.receive() {
		c.m.noteRead(c)
		count++
		if c.waiting {
			c.endpoint.resume()
		}
	}
	if c.stuck && c.flush() {
		count++
	}
	return count
}
