//go:build ucx && cgo && linux

package ucx

import "github.com/gorun-hpc/mpi/btl"

// A batch is one UCX active message: a token, the sender's id and the batch's number, and
// then frames. A frame is a little-endian word, tag<<24 | length, and then the message.
const (
	batchHeader = macSize + 4 + 4
	frameHeader = 4
	// controlBit, in a frame's word, marks a message of the module's own.
	controlBit = 1 << 23
	maxMessage = 64<<10 + 4<<10
	batchSize  = batchHeader + frameHeader + maxMessage
	// flushFrom is the size from which a batch goes before the Push, if sends are cheap and
	// UCX keeps up, so that the receiver works on a burst while the sender continues it.
	flushFrom = 1 << 10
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
	// askLease carries the borrower's id for the lease, the registration's id, and 1 if the borrower would like an
	// exported handle. The other messages about a lease start with the lease's id too.
	askLease
	// grantLease adds the region's address and size, the length of UCX's key, that key, and any exported handle.
	grantLease
	// revokeLease refuses a lease, or asks for it back.
	revokeLease
	returnLease
)

type batch struct {
	conn *conn
	// bytes is C memory.
	bytes []byte
}

// output is the sending half of a connection.
type output struct {
	myToken [macSize]byte
	sent    uint32
	// filling, if not nil, takes the next frames. The last one starts at reserved.
	filling  *batch
	reserved int
	inFlight int
	dirty    bool
}

func (c *conn) Reserve(n int) []byte {
	if !c.fits(n) {
		c.flush()
		if c.inFlight >= maxInFlight {
			return nil
		}
	} else if len(c.filling.bytes) >= flushFrom && c.inFlight == 0 && c.m.cheapSends {
		c.flush()
	}
	return c.frame(n, 0)
}

func (c *conn) Commit(tag btl.Tag) {
	c.filling.bytes[c.reserved+frameHeader-1] = byte(tag)
	if !c.dirty {
		c.dirty = true
		c.m.dirty = append(c.m.dirty, c)
	}
}

func (c *conn) fits(n int) bool {
	return c.filling != nil && len(c.filling.bytes)+frameHeader+n <= batchSize
}

// frame adds a frame, which fits or is the first, and returns the place for its message.
func (c *conn) frame(n int, flags uint32) []byte {
	if c.filling == nil {
		c.filling = c.newBatch()
	}
	b := c.filling
	c.reserved = len(b.bytes)
	end := c.reserved + frameHeader + n
	b.bytes = b.bytes[:end]
	le.PutUint32(b.bytes[c.reserved:], flags|uint32(n))
	return b.bytes[c.reserved+frameHeader : end : end]
}

func (c *conn) newBatch() (b *batch) {
	if spare := c.m.spareBatches; len(spare) > 0 {
		b, c.m.spareBatches = spare[len(spare)-1], spare[:len(spare)-1]
	} else {
		b = &batch{bytes: allocate(batchSize)}
	}
	b.conn, b.bytes = c, b.bytes[:batchHeader]
	return b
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
	b := c.frame(n, uint32(kind)<<24|controlBit)
	for i, w := range words {
		le.PutUint64(b[8*i:], w)
	}
	copy(b[8*len(words):], blob)
	c.flush()
}

// flush hands the batch being filled to UCX, or drops it if the connection is over.
func (c *conn) flush() {
	b, m := c.filling, c.m
	if b == nil {
		return
	}
	c.filling = nil
	c.inFlight++
	if c.err != nil {
		b.Complete(c.err)
		return
	}
	copy(b.bytes, c.myToken[:])
	le.PutUint32(b.bytes[macSize:], uint32(m.cfg.Self))
	le.PutUint32(b.bytes[macSize+4:], c.sent)
	c.sent++
	id := m.begin(c, b)
	m.started(id, m.worker.send(c.ep, b.bytes, id))
}

// Complete recycles a batch that UCX is done with.
func (b *batch) Complete(error) {
	m := b.conn.m
	b.conn.inFlight--
	if len(m.spareBatches) < maxSpare {
		m.spareBatches = append(m.spareBatches, b)
	} else {
		release(b.bytes)
	}
}
