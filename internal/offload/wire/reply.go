package wire

// A ReplyKind says what a worker's reply is about.
type ReplyKind uint32

// Flushed is upstream's only reply, which answers a flush on stream 0.
const Flushed ReplyKind = 0

// The extensions.
const (
	// StreamFlushed answers a flush on any other stream.
	StreamFlushed ReplyKind = iota + 0x100
	Credit
	// Refused reports a request that failed. It precedes the reply to the next flush.
	Refused
	// SendAgain says that the worker has dealt with the requests before the number in ID, and dropped the rest.
	SendAgain
	// NoRoom says that a numbered request has begun to wait for a rewind.
	NoRoom
	// Failed takes the place of Refused for a request to a part, whose number is in ID. Data is the error's text, and after
	// a panic Stored is the argument's index.
	Failed
	// Result has a request's results in Data.
	Result
)

const (
	flushedSize = 12
	// ReplySize is that of the other replies, without Data.
	ReplySize = 48
)

// A Reply is a message to an initiator.
type Reply struct {
	Kind ReplyKind
	// ID is the flush's id, the operation that was refused, or a request's number.
	ID uint64
	// Client and Stream are those of the request.
	Client uint64
	Stream uint32
	Status Status
	// Stored and Dropped count the stream's appends since its previous flush. A credit has Dropped too.
	Stored, Dropped int
	Data            []byte
}

// Size returns the length of the encoded reply.
func (r *Reply) Size() int {
	if r.Kind == Flushed {
		return flushedSize
	}
	return ReplySize + len(r.Data)
}

// Put writes the reply to the start of b.
func (r *Reply) Put(b []byte) {
	le.PutUint32(b, uint32(r.Kind))
	le.PutUint64(b[4:], r.ID)
	if r.Kind != Flushed {
		le.PutUint32(b[12:], r.Stream)
		le.PutUint64(b[16:], uint64(r.Status))
		le.PutUint64(b[24:], uint64(r.Stored))
		le.PutUint64(b[32:], uint64(r.Dropped))
		le.PutUint64(b[40:], r.Client)
		copy(b[ReplySize:], r.Data)
	}
}

// ParseReply decodes a reply, whose data points into b.
func ParseReply(b []byte) (Reply, error) {
	if len(b) < flushedSize {
		return Reply{}, short("reply", b)
	}
	r := Reply{Kind: ReplyKind(le.Uint32(b)), ID: le.Uint64(b[4:])}
	if len(b) < r.Size() {
		return Reply{}, short("reply", b)
	}
	if r.Kind != Flushed {
		r.Stream, r.Status, r.Stored, r.Dropped = le.Uint32(b[12:]), Status(le.Uint32(b[16:])), int(le.Uint64(b[24:])), int(le.Uint64(b[32:]))
		r.Client = le.Uint64(b[40:])
	}
	if r.Kind == Failed || r.Kind == Result {
		r.Data = b[ReplySize:]
	}
	return r, nil
}
