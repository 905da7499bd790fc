package coll

import (
	"slices"

	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/bml/stage"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// This file runs the copies of a call that has a buffer on a device. stretch.go plans them.

// staging is the state of such a call.
type staging struct {
	// pools has the pool of each of the call's buffers, or nil for one in host memory.
	pools []*stage.Pool
	// ownBlock is the copy that moveOwnBlock leaves to the first pass.
	ownBlock step
	windows  [windowCount]window
}

// A window counts the copies under way to or from one part of the scratch memory. It is their completion.
//
// That memory is not a pool's, because a call keeps it while it waits for other members. A pool's buffer is held for
// just one copy.
type window struct {
	call    *Call
	copying int
	// claims has those of the copies since the window was last settled.
	claims []*stage.Claim
}

func (w *window) Complete(err error) {
	w.copying--
	w.call.Fail(err)
	(*waker)(w.call.Group).Complete(nil)
}

// copyThrough copies at most a piece between the window and a device, through a pinned buffer.
func (w *window) copyThrough(pool *stage.Pool, way stage.Direction, dst, src []byte) {
	w.copying++
	w.claims = append(w.claims, pool.Claim(way, func(pinned []byte, err error) {
		if err != nil {
			w.Complete(err)
			return
		}
		pinned = pinned[:len(src)]
		done := progress.CompletionFunc(func(err error) {
			if way == stage.Out {
				copy(dst, pinned)
			}
			pool.Release(way, pinned)
			w.Complete(err)
		})
		if way == stage.Out {
			pool.Copy(way, pinned, src, done)
		} else {
			copy(pinned, src)
			pool.Copy(way, dst, pinned, done)
		}
	}))
}

// onDevice reports whether any of the buffers is on a device.
func (op *Operation) onDevice() bool {
	for _, rows := range [...]*raw.Rows{&op.Sends, &op.Recvs} {
		for i := range rows.Len() {
			if stage.OnDevice(rows.At(i)) {
				return true
			}
		}
	}
	return stage.OnDevice(op.Send) || stage.OnDevice(op.Recv)
}

func (c *Call) beginStaging() {
	c.staging = new(staging)
	for i := range c.staging.windows {
		c.staging.windows[i].call = c
	}
}

// findPools follows the binding of the buffers.
func (c *Call) findPools() {
	c.staging.pools = make([]*stage.Pool, len(c.buffers))
	for i := sendBuffer; i < len(c.buffers); i++ {
		c.staging.pools[i], _ = c.Process.Staging.For(c.buffers[i])
	}
}

// poolOf returns nil unless a span has bytes on a device.
func (s *staging) poolOf(data span) *stage.Pool {
	if data.buffer < 0 || data.size == 0 {
		return nil
	}
	return s.pools[data.buffer]
}

// copying reports whether a copy still uses a buffer. s may be nil.
func (s *staging) copying() bool {
	return s != nil && slices.ContainsFunc(s.windows[:], func(w window) bool { return w.copying > 0 })
}

// withdraw gives up the copies that have yet to get a buffer. s may be nil.
func (s *staging) withdraw() {
	for i := 0; s != nil && i < windowCount; i++ {
		w := &s.windows[i]
		for _, claim := range w.claims {
			if claim.Withdraw() {
				w.copying--
			}
		}
		w.claims = nil
	}
}

// startCopy relies on a pool's order: of two copies to the same place on a device, the later one lands last.
func (c *Call) startCopy(s *step) {
	w, pool, way := &c.staging.windows[s.peer], c.staging.poolOf(s.dst), stage.In
	switch from := c.staging.poolOf(s.left); pool {
	case from:
		w.copying++
		pool.Copy(way, c.bytes(s.dst), c.bytes(s.left), w)
		return
	case nil:
		pool, way = from, stage.Out
	}
	for at, size := 0, pool.Piece(); at < s.dst.size; at += size {
		w.copyThrough(pool, way, c.bytes(s.dst.part(at, size)), c.bytes(s.left.part(at, size)))
	}
}

// settled reports whether the copies of a window have all succeeded.
func (c *Call) settled(window int32) bool {
	w := &c.staging.windows[window]
	if w.copying == 0 {
		w.claims = nil
	}
	return w.copying == 0 && c.err == nil
}
