package trace

// None stands for a peer, tag or size that an event lacks.
const None = -1

// An Event is an operation.
type Event struct {
	Name string
	// Peer is a btl.PeerID.
	Peer, Tag, Bytes int64
	// Detail is free text.
	Detail string
}

// Named returns an event that has only a name.
func Named(name string) Event { return With(name, None) }

// With returns an event that has only a name and a peer.
func With(name string, peer int64) Event {
	return Event{Name: name, Peer: peer, Tag: None, Bytes: None}
}

// A Record is an event with its place in the timeline.
type Record struct {
	Event
	// Start is a reading of Now.
	Start, Duration int64
	// Lane keeps apart the spans of goroutines that are in the library at once.
	Lane int64
}

// workerLane is the lane of the requests that a worker executes.
const workerLane = -1
