package wire

import (
	"fmt"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/datatype"
	"github.com/gorun-hpc/mpi/internal/offload/procedure"
)

// An Op is what an initiator's request does.
type Op uint32

// The upstream operations.
const (
	Flush Op = iota
	Append
	Scatter
)

// The extensions.
const (
	// PackedAppend carries Count records back to back, and then their 16-bit lengths, the last record's first.
	PackedAppend Op = iota + 0x100
	// PackedScatter carries entries for datatype.Update.Scatter.
	PackedScatter
	// LargeAppend is the header of an active message that goes by rendezvous, and whose data is the one record.
	LargeAppend
	// TailMoved says that the initiator has used a SharedTail, and that the worker wanted to know. It belongs to no
	// stream, and gets no reply.
	TailMoved
	// PartUpdate combines its payload into Blocks of a resident part. Its results are what those held before.
	PartUpdate
	// PartSwap is a compare-and-swap of one block. Its payload is the expected bytes and then the new ones.
	PartSwap
	// PartGather reads the elements whose 64-bit indices are its payload.
	PartGather
	// PartCall runs a procedure for Count arguments.
	PartCall
	// Nothing takes the place of a request that was withdrawn before it was sent.
	Nothing
)

// String names the kind of operation, however it is packed.
func (op Op) String() string {
	switch op {
	case Flush:
		return "Flush"
	case Append, PackedAppend, LargeAppend:
		return "Append"
	case Scatter, PackedScatter:
		return "Scatter"
	case PartUpdate, PartSwap:
		return "Access"
	case PartGather:
		return "Gather"
	case PartCall:
		return "Call"
	case Nothing:
		return "Nothing"
	}
	return fmt.Sprintf("operation %d", uint32(op))
}

// Flags modify a request.
type Flags uint8

// The flags. Only Fence is upstream's.
const (
	// Fence holds the request, and those behind it, until the earlier ones have taken effect.
	Fence Flags = 1 << iota
	// WantCredit asks for a Credit reply once the request has left the worker's queue.
	WantCredit
	// Resume ends the dropping of appends that began when one did not fit.
	Resume
	// WaitForRoom makes an append that does not fit wait for a rewind instead of being dropped.
	WaitForRoom
	// Numbered says that the request has a Number, and that the initiator can send it again until a reply has covered it.
	Numbered
	// Again marks the first request after a SendAgain.
	Again
	// WantResult asks for a Result reply, which also stands for a credit.
	WantResult
	// More keeps other streams' requests off a part until this stream's next request without the flag.
	More
)

// MaxStream is the highest stream number.
const MaxStream = 1<<24 - 1

// The sizes of headers, by operation, and of an upstream scatter's item.
const (
	CommonSize        = 16
	FlushSize         = 24
	AppendSize        = 40
	ScatterSize       = 24
	PackedAppendSize  = 48
	PackedScatterSize = 32
	IOVSize           = 24
	// LengthSize is that of a record's length in a packed append.
	LengthSize = 2
)

// A Request is a message from an initiator. Which fields count depends on Op.
type Request struct {
	Client uint64
	Op     Op
	Flags  Flags
	// Stream separates one initiator's requests into independent sequences. It lies
	// in the upper bits of upstream's flags word, so upstream initiators use stream 0.
	Stream uint32
	// Number counts a stream's requests. It lies in the upper half of upstream's operation word.
	Number uint16

	// Count is the flush's id, or the number of records or scatter items.
	Count uint64
	// Tail is that of an append. A packed scatter's region is its DataKey.
	Tail    Tail
	Update  datatype.Update
	Payload []byte

	// These are for a part, whose region is Tail.DataKey. From is the rank that a procedure is told.
	Blocks    Blocks
	Procedure procedure.ID
	From      int
}

// HeaderSize returns the size of an operation's header, or 0 if it is unknown.
func (op Op) HeaderSize() int {
	switch op {
	case Flush, Scatter:
		return FlushSize
	case Append, LargeAppend, TailMoved:
		return AppendSize
	case PackedAppend:
		return PackedAppendSize
	case PackedScatter:
		return PackedScatterSize
	case PartUpdate, PartSwap, PartGather, PartCall:
		return PartHeaderSize
	case Nothing:
		return CommonSize
	}
	return 0
}

// PutHeader writes all of r but its payload to the start of b.
func (r *Request) PutHeader(b []byte) {
	le.PutUint64(b, r.Client)
	le.PutUint32(b[8:], uint32(r.Op)|uint32(r.Number)<<16)
	le.PutUint32(b[12:], uint32(r.Flags)|r.Stream<<8)
	switch r.Op {
	case Flush, Scatter:
		le.PutUint64(b[16:], r.Count)
	case PackedScatter:
		le.PutUint64(b[16:], r.Tail.DataKey)
		r.Update.Put(b[24:])
	case PartUpdate, PartSwap, PartGather, PartCall:
		r.putPartHeader(b)
	case PackedAppend:
		le.PutUint64(b[40:], r.Count)
		fallthrough
	case Append, LargeAppend, TailMoved:
		le.PutUint64(b[16:], r.Tail.Address)
		le.PutUint64(b[24:], r.Tail.PointerKey)
		le.PutUint64(b[32:], r.Tail.DataKey)
	}
}

// Parse decodes a request, whose payload points into b. After an error the common fields are set if b has them.
func (r *Request) Parse(b []byte) (err error) {
	if len(b) < CommonSize {
		return short("request", b)
	}
	r.Client, r.Op, r.Flags, r.Stream = le.Uint64(b), Op(le.Uint32(b[8:])), Flags(b[12]), le.Uint32(b[12:])>>8
	if r.Flags&Numbered != 0 {
		r.Op, r.Number = Op(uint16(r.Op)), uint16(r.Op>>16)
	}
	size := r.Op.HeaderSize()
	if size == 0 {
		return fmt.Errorf("%w: request %d", ErrUnknownOperation, r.Op)
	}
	if len(b) < size {
		return short("request", b)
	}
	r.Payload = b[size:]
	switch r.Op {
	case Flush, Scatter:
		r.Count = le.Uint64(b[16:])
	case PackedScatter:
		r.Tail.DataKey = le.Uint64(b[16:])
		r.Update, err = datatype.ParseUpdate(b[24:])
	case PartUpdate, PartSwap, PartGather, PartCall:
		err = r.parsePartHeader(b)
	case PackedAppend:
		r.Count = le.Uint64(b[40:])
		fallthrough
	case Append, LargeAppend, TailMoved:
		r.Tail = Tail{le.Uint64(b[16:]), le.Uint64(b[24:]), le.Uint64(b[32:])}
	}
	return err
}

// Records splits a packed append's payload into its data and its lengths.
func (r *Request) Records() (data, lengths []byte, err error) {
	if r.Count > uint64(len(r.Payload)/LengthSize) {
		return nil, nil, short("packed append", r.Payload)
	}
	split := len(r.Payload) - int(r.Count)*LengthSize
	return r.Payload[:split], r.Payload[split:], nil
}

// Fitting returns how many leading records, and how many bytes of them, fit into room.
func Fitting(lengths []byte, room int) (records, size int) {
	for at := len(lengths) - LengthSize; at >= 0 && size+int(le.Uint16(lengths[at:])) <= room; at -= LengthSize {
		records, size = records+1, size+int(le.Uint16(lengths[at:]))
	}
	return records, size
}

// An IOV is one write of an upstream scatter.
type IOV struct {
	Address, Key uint64
	Data         []byte
}

// Append appends v, whose data is under 64 KiB, to a scatter's payload.
func (v IOV) Append(b []byte) []byte {
	b = le.AppendUint64(le.AppendUint64(b, v.Address), v.Key)
	return append(le.AppendUint64(b, uint64(uint16(len(v.Data)))), v.Data...)
}

// IOVs appends the writes of an upstream scatter to list.
func (r *Request) IOVs(list []IOV) ([]IOV, error) {
	b := r.Payload
	for range r.Count {
		if len(b) < IOVSize || len(b)-IOVSize < int(le.Uint16(b[16:])) {
			return list, fmt.Errorf("%w: scatter of %d items ends after %d bytes", btl.ErrProtocol, r.Count, len(r.Payload))
		}
		end := IOVSize + int(le.Uint16(b[16:]))
		list, b = append(list, IOV{le.Uint64(b), le.Uint64(b[8:]), b[IOVSize:end]}), b[end:]
	}
	if len(b) != 0 {
		return list, fmt.Errorf("%w: scatter of %d items has %d bytes left over", btl.ErrProtocol, r.Count, len(b))
	}
	return list, nil
}
