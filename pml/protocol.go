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
	caps := p.link.Transport.Caps()
	support := caps.Get
	if how == byPut {
		support = caps.Put
	}
	return support == btl.Native && caps.DirectFrom > 0 && size >= caps.DirectFrom
}
