package coll

import (
	"cmp"
	"slices"
)

// The algorithms know nothing of devices, so members agree on one wherever their buffers are. This file rewrites a
// pass that they have planned, so that the CPU touches no device's memory.
//
// The steps are cut into stretches. Those of one work on a window, which is scratch memory that stands for the bytes of
// devices that they touch. It is filled before them and drained after them, while the stretches next to it run.
// Transfers keep their spans, as package pml stages those itself.

const (
	// windowCount allows for one that is being filled, one in use, and one that is being drained.
	windowCount = 3
	// windowSize makes the fixed cost of a device's copy small, and leaves several stretches in a pass of a reduction.
	windowSize = 512 << 10
	// maxOperand is the size to which longer copies and combinations are cut.
	maxOperand = windowSize / 2
)

// A stretch is a run of steps that share a window.
type stretch struct {
	steps []step
	// direct says that the steps work on the devices' memory itself, which must be up to date. They need no window.
	direct bool
	// fills and drains are what is copied to the window and from it.
	fills, drains    []span
	touched, written extents
	// load is the sum of the operands' sizes, which bounds that of the window.
	load int
}

// hostOperands returns the spans whose bytes the CPU reads for a step, and the one that it writes. Any may be nil.
func (s *step) hostOperands() (reads [2]*span, writes *span) {
	switch {
	case s.action == doCopy:
		return [2]*span{&s.left}, &s.dst
	case s.action == doCombine:
		return [2]*span{&s.left, &s.right}, &s.dst
	case s.action == doPutMail && s.dst.size > 0:
		return [2]*span{&s.left}, nil
	case s.action == doTakeMail:
		return reads, &s.dst
	}
	return reads, nil
}

// A cutter cuts a schedule into stretches.
type cutter struct {
	*Call
	stretches []stretch
	// receiving says that a receive into a device has yet to be waited for.
	receiving bool
}

// stagePass rewrites the schedule.
func (c *Call) stagePass() {
	k := cutter{Call: c, stretches: make([]stretch, 1)}
	if own := c.staging.ownBlock; own.dst.size > 0 {
		k.takeParts(own)
		c.staging.ownBlock = step{}
	}
	for i := range c.steps {
		k.take(c.steps[i:])
	}
	c.steps, c.forwards, c.reusable = c.steps[:0], true, false
	c.planStretches(k.stretches)
}

func (k *cutter) onDevice(data span) bool { return k.staging.poolOf(data) != nil }

// take takes the first of the remaining steps.
func (k *cutter) take(steps []step) {
	switch s := steps[0]; {
	case s.action == doCopy, s.action == doCombine:
		k.takeParts(s)
	case s.action == doExpose && k.onDevice(s.left): // without a key, the block goes in a message
		k.takeWindowed(step{action: doPutMail, left: s.left, right: s.right})
	case s.action == doFetch && k.onDevice(s.dst):
		s.action = doDecline
		k.takeWindowed(s)
	case s.action == doSkipIf && k.onDevice(steps[1].dst): // nothing may come between the two
		k.takeDirect(s)
	case (s.action == doSend || s.action == doReceive) && k.onDevice(s.dst):
		k.receiving = k.receiving || s.action == doReceive
		k.takeDirect(s)
	case s.action == doWait && k.receiving:
		k.receiving = false
		k.takeDirect(s)
	default:
		k.takeWindowed(s)
	}
}

// takeParts takes a copy or a combination, in parts that fit a window.
func (k *cutter) takeParts(s step) {
	dst, left := k.extent(s.dst), k.extent(s.left)
	switch pool := k.staging.poolOf(s.dst); {
	case pool == nil && !k.onDevice(s.left) && !k.onDevice(s.right):
		k.takeWindowed(s)
		return
	case s.action == doCombine:
	case dst == left:
		return
	case s.dst.size > maxOperand && pool == k.staging.poolOf(s.left) && !dst.overlaps(left):
		k.takeDirect(step{action: doStage, dst: s.dst, left: s.left})
		k.takeDirect(step{action: doSettle})
		return
	}
	size := wholeUnits(maxOperand, max(k.unit, 1))
	count := pieces(s.dst.size, size)
	for i := range count {
		if dst.start > left.start && dst.overlaps(left) {
			i = count - 1 - i
		}
		at := i * size
		k.takeWindowed(step{action: s.action, dst: s.dst.part(at, size), left: s.left.part(at, size), right: s.right.part(at, size)})
	}
}

// extent returns the addresses of a span on a device, or none for another.
func (c *Call) extent(data span) extent {
	if c.staging.poolOf(data) == nil {
		return extent{}
	}
	return extentOf(c.bytes(data))
}

// stretchFor returns the stretch that a step with the given load joins.
func (k *cutter) stretchFor(direct bool, load int) *stretch {
	last := &k.stretches[len(k.stretches)-1]
	if last.direct != direct || load > 0 && last.load > 0 && last.load+load > windowSize {
		k.stretches = append(k.stretches, stretch{direct: direct})
	}
	return &k.stretches[len(k.stretches)-1]
}

func (k *cutter) takeDirect(s step) {
	st := k.stretchFor(true, 0)
	st.steps = append(st.steps, s)
}

func (k *cutter) takeWindowed(s step) {
	reads, writes := s.hostOperands()
	load := 0
	for _, operand := range [...]*span{reads[0], reads[1], writes} {
		if operand != nil && k.onDevice(*operand) {
			load += operand.size
		}
	}
	st := k.stretchFor(false, load)
	st.steps, st.load = append(st.steps, s), st.load+load
	for _, read := range reads {
		if read != nil && k.onDevice(*read) && !st.written.covers(k.extent(*read)) {
			st.fills = append(st.fills, *read)
			st.touched.add(k.extent(*read))
		}
	}
	if writes != nil && k.onDevice(*writes) {
		st.drains = append(st.drains, *writes)
		st.touched.add(k.extent(*writes))
		st.written.add(k.extent(*writes))
	}
}

// planStretches plans their steps, and the copies around them.
func (c *Call) planStretches(stretches []stretch) {
	var sizes [windowCount]int
	for i := range stretches {
		sizes[i%windowCount] = max(sizes[i%windowCount], stretches[i].touched.pack())
	}
	var windows [windowCount]span
	c.scratchUsed = c.scratchSize
	for i, size := range sizes {
		windows[i] = c.borrow(size)
	}
	inWindow := func(i int, data span) span {
		return windows[i%windowCount].part(stretches[i].touched.offsetOf(c.extent(data)), data.size)
	}
	settle := func(i int) { c.add(step{action: doSettle, peer: int32(i % windowCount)}) }
	settleAll := func() {
		for i := range windowCount {
			settle(i)
		}
	}
	fill := func(i int) {
		for _, data := range coalesce(stretches[i].fills) {
			c.add(step{action: doStage, peer: int32(i % windowCount), dst: inWindow(i, data), left: data})
		}
	}
	filled := false
	for i := range stretches {
		if !filled {
			settleAll()
			fill(i)
		}
		if filled = c.canFillEarly(stretches, i+1); filled {
			settle(i + 1)
			fill(i + 1)
		}
		settle(i)
		for _, s := range stretches[i].steps {
			reads, writes := s.hostOperands()
			for _, operand := range [...]*span{reads[0], reads[1], writes} {
				if operand != nil && c.staging.poolOf(*operand) != nil {
					*operand = inWindow(i, *operand)
				}
			}
			c.add(s)
		}
		for _, data := range coalesce(stretches[i].drains) {
			c.add(step{action: doStage, peer: int32(i % windowCount), dst: data, left: inWindow(i, data)})
		}
	}
	settleAll()
}

// canFillEarly reports whether a stretch's window can be filled before the one before it runs, while the one before
// that is still being drained.
func (c *Call) canFillEarly(stretches []stretch, i int) bool {
	if i == len(stretches) || stretches[i].direct || stretches[i-1].direct {
		return false
	}
	for _, earlier := range stretches[max(i-(windowCount-1), 0):i] {
		if slices.ContainsFunc(stretches[i].fills, func(data span) bool { return earlier.written.overlaps(c.extent(data)) }) {
			return false
		}
	}
	return true
}

// coalesce joins the spans that meet within a buffer. Buffers that meet may be different allocations, which a device
// cannot copy in one.
func coalesce(spans []span) (joined []span) {
	slices.SortFunc(spans, func(a, b span) int { return cmp.Or(cmp.Compare(a.buffer, b.buffer), cmp.Compare(a.offset, b.offset)) })
	for _, s := range spans {
		if n := len(joined) - 1; n >= 0 && joined[n].buffer == s.buffer && s.offset <= joined[n].offset+joined[n].size {
			joined[n].size = max(joined[n].size, s.offset+s.size-joined[n].offset)
		} else {
			joined = append(joined, s)
		}
	}
	return joined
}
