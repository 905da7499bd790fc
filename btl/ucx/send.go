//go:build ucx && cgo && linux

package ucx

import (
	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// A batch is one UCX active message: a token, the sender's id, a word with the batch's number and the mask of what
// its head omits, and then frames. A frame is a little-endian word, tag<<24 | length, and then the message.
const (
	batchHeader = 8 + 4 + 4
	// numberMask selects the bits that a batch's number has.
	numberMask  = 1<<24 - 1
	frameHeader = 4
	// controlBit, in a frame's word, marks a message of the module's own.
	controlBit = 1 << 23
	maxMessage = 64<<10 + 4<<10
	batchSize  = batchHeader + frameHeader + maxMessage
	// fullBatch is the number of messages that make the cost of a send small beside their own.
	fullBatch = 32
	// maxInFlight is the number of unfinished batches at which Reserve refuses messages.
	maxInFlight = 4
	// maxSpare bounds the batches kept for reuse.
	maxSpare = 64
)

// A control is the tag of a message of the module's own. Its words are 64 bits wide.
type control uint8

const (
	// hello carries the sender's address.
	hello control = iota
	goodbye
	// ping asks for a pong.
	ping
	pong
	// The messages about leases follow.
	firstLeaseControl
)

// output is the sending half of a connection.
type output struct {
	myToken  uint64
	sent     uint32
	sentHead head
	// filling, if not nil, is the C memory of the batch that takes the next frames. The last one starts at reserved.
	filling  []byte
	reserved int
	// frames counts those in filling.
	frames   int
	inFlight int
	dirty    bool
}

func (c *conn) Reserve(n int) []byte {
	if c.filling != nil && (!c.fits(n) || c.worthSending(n)) {
		c.flush()
	}
	if c.filling == nil {
		if c.inFlight >= maxInFlight {
			return nil
		}
		c.openBatch()
	}
	return c.frame(n)
}

func (c *conn) Commit(tag btl.Tag) { c.closeFrame(uint32(tag) << 24) }

func (c *conn) fits(n int) bool { return len(c.filling)+frameHeader+n <= batchSize }

// worthSending reports whether the batch should go without the next message, of n bytes. The receiver then works on
// a burst while the sender continues it, and UCX need not split the batch. That pays only if sends are cheap and UCX
// keeps up with them.
func (c *conn) worthSending(n int) bool {
	full := c.frames >= fullBatch || len(c.filling)+frameHeader+n > c.m.fragmentSize
	return full && c.inFlight == 0 && c.m.cheapSends
}

// openBatch starts a batch, which the next Push sends at the latest.
func (c *conn) openBatch() {
	m := c.m
	if last := len(m.spareBatches) - 1; last >= 0 {
		c.filling = m.spareBatches[last][:batchHeader]
		m.spareBatches = m.spareBatches[:last]
	} else {
		c.filling = allocate(batchSize)[:batchHeader]
	}
	c.frames = 0
	if !c.dirty {
		c.dirty = true
		m.dirty = append(m.dirty, c)
	}
}

// frame adds a frame that fits, and returns the place for its message.
func (c *conn) frame(n int) []byte {
	b := c.filling
	start := len(b) + frameHeader
	c.reserved = len(b)
	c.frames++
	c.filling = c.filling[:start+n]
	return b[start : start+n : start+n]
}

// closeFrame writes the word of the last frame.
func (c *conn) closeFrame(flags uint32) {
	frame := c.filling[c.reserved:]
	le.PutUint32(frame, flags|uint32(len(frame)-frameHeader))
}

func (c *conn) control(kind control, words ...uint64) { c.controlWith(kind, nil, words...) }

// controlWith sends words and then blob at once, behind what has been committed, whether there is room or not.
func (c *conn) controlWith(kind control, blob []byte, words ...uint64) {
	if c.ep == 0 || c.err != nil {
		return
	}
	n := 8*len(words) + len(blob)
	if !c.fits(n) {
		c.flush()
	}
	if c.filling == nil {
		c.openBatch()
	}
	b := c.frame(n)
	for i, w := range words {
		le.PutUint64(b[8*i:], w)
	}
	copy(b[8*len(words):], blob)
	c.closeFrame(uint32(kind)<<24 | controlBit)
	c.flush()
}

// flush hands the batch being filled to UCX, or drops it if the connection is over.
func (c *conn) flush() {
	b, m := c.filling, c.m
	if b == nil {
		return
	}
	c.filling = nil
	if c.err != nil {
		m.recycle(b)
		return
	}
	omitted, saved := c.sentHead.omit(b[batchHeader:])
	wire := b[saved:]
	le.PutUint64(wire, c.myToken)
	le.PutUint32(wire[8:], uint32(m.cfg.Self))
	le.PutUint32(wire[12:], uint32(omitted)<<24|c.sent&numberMask)
	c.sent++
	raw.RaceSync()
	if m.worker.send(c.ep, wire) {
		m.recycle(b)
		return
	}
	c.inFlight++
	lent := m.lentBatches.Get()
	lent.conn, lent.bytes = c, b
	id := m.begin(c, lent)
	m.started(id, m.worker.trackSend(id))
}

// A lentBatch is one that UCX has yet to finish sending.
type lentBatch struct {
	conn  *conn
	bytes []byte
}

func (b *lentBatch) Complete(error) {
	m := b.conn.m
	b.conn.inFlight--
	m.recycle(b.bytes)
	*b = lentBatch{}
	m.lentBatches.Put(b)
}

func (m *module) recycle(batch []byte) {
	if len(m.spareBatches) < maxSpare {
		m.spareBatches = append(m.spareBatches, batch)
	} else {
		release(batch)
	}
}
