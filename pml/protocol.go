package pml

import "github.com/gorun-hpc/mpi/internal/bml/protocols"

// table returns the protocols for messages to a peer that is connected.
func (p *peer) table() *protocols.Table { return p.link.Table(protocols.Memory{}) }

// offersGet reports whether an RTS should have a key to the sender's buffer.
func (p *peer) offersGet(size int) bool {
	how := p.table().Rendezvous.For(size)
	if how == protocols.Timed {
		// The receiver decides whether to use the key. But in an exchange the pipeline can win only if both sides use it,
		// since a side that is busy with a get sends nothing. So a trial of the pipeline covers both directions.
		return p.contests == nil || !p.contests.forSize(size).withholdsKey()
	}
	return how == protocols.Get
}

// choosesGet reports whether a receive should use the key that came with its RTS.
func (r *Request) choosesGet(p *peer, key []byte) bool {
	// A staged part takes its turn with the device's copies, so its time says nothing of the protocol.
	if !p.singleCopy || p.forced != protocols.Auto || r.partOf != nil && r.partOf.staged {
		return len(key) > 0
	}
	// A sender withholds its key during its own trial of the pipeline, which may be the receiver's trial too.
	if len(key) == 0 && (p.contests == nil || !p.contests.forSize(r.length).triesPipeline()) {
		return false
	}
	// Where ranks take turns on the CPUs, none is free to make the second copy, and timings mostly show whose turn it was.
	if len(key) > 0 && r.layer.process.Crowded() {
		return true
	}
	if p.contests == nil {
		p.contests = new(contests)
	}
	r.timed = true
	return p.contests.forSize(r.length).begin(clock())
}
