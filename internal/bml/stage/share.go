package stage

import "github.com/gorun-hpc/mpi/btl"

// A share is what one peer's transfers have of a side. They keep their buffers for as long as the peer is stopped. So each
// peer is admitted to the queue with one claim, and all peers' further claims together take at most half of the buffers.
type share struct {
	peer btl.PeerID
	// admitted counts the claims that are in the side's queue or have a buffer. While any are waiting, it is not 0.
	admitted int
	waiting  []*Claim
}

// ClaimFor is Claim for a buffer that will wait for a peer, and that Claim.Release returns. The claims for one peer are
// served in order, and others may overtake them.
func (p *Pool) ClaimFor(peer btl.PeerID, way Direction, granted func(buf []byte, err error)) *Claim {
	s := &p.sides[way]
	if s.shares == nil {
		s.shares = map[btl.PeerID]*share{}
	}
	if s.shares[peer] == nil {
		s.shares[peer] = &share{peer: peer}
	}
	c, sh := &Claim{pool: p, way: way, granted: granted}, s.shares[peer]
	sh.waiting = append(sh.waiting, c)
	p.admit(way, sh)
	return c
}

// admit moves a share's waiting claims to the side's queue, as far as it may.
func (p *Pool) admit(way Direction, sh *share) {
	s := &p.sides[way]
	for len(sh.waiting) > 0 && (sh.admitted == 0 || s.further < p.perSide()/2) {
		c := sh.waiting[0]
		sh.waiting[0], sh.waiting = nil, sh.waiting[1:]
		if c.over {
			continue
		}
		if sh.admitted++; sh.admitted > 1 {
			s.further++
		}
		c.share, s.claims = sh, append(s.claims, c)
	}
	if sh.admitted == 0 {
		delete(s.shares, sh.peer)
	}
	p.serve(way)
}

// leaveShare makes room for the peer's next claim, if c has been admitted.
func (c *Claim) leaveShare() {
	sh := c.share
	if sh == nil {
		return
	}
	c.share = nil
	if sh.admitted--; sh.admitted > 0 {
		c.pool.sides[c.way].further--
	}
	c.pool.admit(c.way, sh)
}
