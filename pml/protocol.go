package pml

import (
	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/settings"
)

// A protocol is a way to move a message's data.
type protocol uint8

const (
	automatic protocol = iota
	eager
	// byGet is RTS, the receiver's get, ATS.
	byGet
	// byPut is RTS, RTR, then the sender's puts, each followed by an ATP.
	byPut
	// pipelined is RTS, RTR, then the data in messages.
	pipelined
	protocolCount
)

func (p protocol) String() string {
	return [protocolCount]string{"auto", "eager", "get", "put", "pipeline"}[p]
}

func parseProtocol(values settings.Values) (protocol, error) {
	for _, p := range []protocol{automatic, byGet, byPut, pipelined} {
		if text := values[settings.Rendezvous]; text == "" || text == p.String() {
			return p, nil
		}
	}
	return 0, values.Invalid(settings.Rendezvous, "auto, get, put or pipeline")
}

// prefers reports whether a rendezvous of the given size should try byGet or byPut.
func (l *Layer) prefers(how protocol, p *peer, size int) bool {
	if size == 0 || p.link.Err() != nil {
		return false
	}
	if l.forced != automatic {
		return l.forced == how
	}
	if p.singleCopy {
		// The receiver decides whether to use the key. But in an exchange the pipeline can win only if both sides use it,
		// since a side that is busy with a get sends nothing. So a trial of the pipeline covers both directions.
		return how == byGet && size > p.maxEager && (p.contests == nil || !p.contests.forSize(size).withholdsKey())
	}
	caps := p.link.Transport.Caps()
	support := caps.Get
	if how == byPut {
		support = caps.Put
	}
	return support == btl.Native && caps.DirectFrom > 0 && size >= caps.DirectFrom
}

// choosesGet reports whether a receive should use the key that came with its RTS.
func (r *Request) choosesGet(p *peer, key []byte) bool {
	if !p.singleCopy || r.layer.forced != automatic {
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
	r.contest = p.contests.forSize(r.length)
	return r.contest.begin(clock())
}
