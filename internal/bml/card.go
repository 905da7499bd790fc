package bml

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/gorun-hpc/mpi/btl"
)

// A card is all that others need in order to reach a process.
type card struct {
	Version int        `json:"v"`
	ID      btl.PeerID `json:"id"`
	Host    string     `json:"host"`
	CPUs    cpuSet     `json:"cpus"`
	// Transports is in the owner's order, which the maps in its keys refer to.
	Transports []cardEntry `json:"btl"`
}

type cardEntry struct {
	Name    string `json:"n"`
	Address []byte `json:"a,omitempty"`
}

const (
	// cardVersion changes with any message format above the transports.
	cardVersion = 2
	maxCard     = 64 << 10
)

func (n *Node) makeCard() []byte {
	c := card{Version: cardVersion, ID: n.Self, Host: n.Host, CPUs: ownCPUs()}
	for _, t := range n.transports {
		c.Transports = append(c.Transports, cardEntry{t.Name, t.Address()})
	}
	b, _ := json.Marshal(c) // cannot fail for these types
	return b
}

func parseCard(b []byte) (c card, err error) {
	if len(b) > maxCard || json.Unmarshal(b, &c) != nil || c.ID < 0 {
		return c, errors.New("not the address of a process")
	}
	if c.Version != cardVersion {
		return c, fmt.Errorf("it speaks protocol version %d, this program %d: build both with the same release", c.Version, cardVersion)
	}
	return c, nil
}

func (c *card) index(transport string) int {
	return slices.IndexFunc(c.Transports, func(e cardEntry) bool { return e.Name == transport })
}

func (c *card) peer(index int) btl.Peer {
	return btl.Peer{ID: c.ID, Host: c.Host, Address: c.Transports[index].Address}
}

// Card returns this node's card. It needs no lock.
func (n *Node) Card() []byte { return n.card }

// CardOf returns a peer's card, or nil if it is unknown.
func (n *Node) CardOf(id btl.PeerID) []byte {
	if id >= 0 && int(id) < len(n.rankCards) {
		return n.rankCards[id]
	}
	return n.cards[id]
}

// Introduce makes the owner of a card known, without connecting, and returns its id.
// A peer's first card stands.
func (n *Node) Introduce(b []byte) (btl.PeerID, error) {
	c, err := parseCard(b)
	if err == nil && n.CardOf(c.ID) == nil {
		n.cards[c.ID] = slices.Clone(b)
	}
	return c.ID, err
}

func (n *Node) lookup(id btl.PeerID, transport string) (btl.Peer, bool) {
	c, err := parseCard(n.CardOf(id))
	if i := c.index(transport); err == nil && i >= 0 {
		return c.peer(i), true
	}
	return btl.Peer{}, false
}

// Shares reports whether the owner of a card has one of this node's transports of at least the given reach.
func (n *Node) Shares(b []byte, reach btl.Reach) bool {
	c, err := parseCard(b)
	return err == nil && slices.ContainsFunc(n.transports, func(t *Transport) bool { return t.Reach <= reach && c.index(t.Name) >= 0 })
}
