package bml

import (
	"bytes"
	"encoding/json"
	"errors"

	"github.com/gorun-hpc/mpi/btl"
)

// firstForeign is the lowest id of a foreign peer: a program that does not use this library, and has no card.
const firstForeign btl.PeerID = 1 << 30

// A hospitable module can talk to foreign peers. wellFormed says which headers it may join to their payloads.
type hospitable interface {
	AdmitForeign(peer btl.PeerID, address []byte, wellFormed func(header []byte) bool) error
	ForeignAddress(moduleAddress []byte) []byte
}

// IntroduceAny is Introduce for what is either a card or a foreign peer's address in a transport's own format.
func (n *Node) IntroduceAny(address []byte, wellFormed func(header []byte) bool) (btl.PeerID, error) {
	if bytes.HasPrefix(address, []byte("{")) {
		return n.Introduce(address)
	}
	if id, known := n.foreigners[string(address)]; known {
		return id, n.Lost(id)
	}
	for _, t := range n.transports {
		host, ok := t.Module.Module.(hospitable)
		if !ok {
			continue
		}
		id := firstForeign + btl.PeerID(len(n.foreigners))
		if err := host.AdmitForeign(id, address, wellFormed); err != nil {
			return 0, err
		}
		if n.foreigners == nil {
			n.foreigners = map[string]btl.PeerID{}
		}
		n.foreigners[string(address)] = id
		n.cards[id], _ = json.Marshal(card{Version: cardVersion, ID: id, Transports: []cardEntry{{Name: t.Name}}}) // cannot fail for these types
		return id, nil
	}
	return 0, errors.New("not the address of a process; that of a UCP worker needs the transport ucx")
}

// ForeignAddress returns where foreign peers find the owner of a card, or nil if they cannot.
func (n *Node) ForeignAddress(card []byte) []byte {
	c, err := parseCard(card)
	for _, t := range n.transports {
		if host, ok := t.Module.Module.(hospitable); ok && err == nil && c.index(t.Name) >= 0 {
			return host.ForeignAddress(c.peer(c.index(t.Name)).Address)
		}
	}
	return nil
}
