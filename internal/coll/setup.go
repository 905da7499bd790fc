package coll

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gorun-hpc/mpi/internal/coll/board"
	"github.com/gorun-hpc/mpi/internal/sys/shm"
)

// boardSetup is the state of a group's board while it is being made, by the first collective that needs it.
type boardSetup struct {
	// boardPlanned says that a call has been given the steps that make the board.
	boardPlanned bool
	// A member has segment and handle until its children have mapped it.
	segment *shm.Segment
	handle  []byte
	// stopImport is not nil once a member other than the first has begun to map it.
	stopImport context.CancelFunc
}

// planBoard plans making the board. The host's first member makes it, and it passes down a tree: each member sends its
// children a handle of its own, and posts once they have. So it serves and waits for only those that it has sent to.
func (c *Call) planBoard(l *layout) {
	c.boardPlanned, c.reusable = true, false
	handle := c.borrow(shm.HandleSize)
	children, parent := l.setupFamily()
	if parent == nobody {
		c.add(step{action: doCreateBoard})
	} else {
		c.receive(int(l.local[parent]), handle)
		c.wait()
		c.add(step{action: doImportBoard, dst: handle, peer: l.local[parent]})
	}
	if len(children) > 0 {
		c.add(step{action: doExportBoard, dst: handle})
	}
	for _, child := range slices.Backward(children) {
		c.send(int(l.local[child]), handle)
	}
	room := c.open(l, 0, parent != nobody)
	for _, child := range children {
		c.await(child, 1)
	}
	c.post(room)
	c.add(step{action: doWithdrawBoard})
	c.release()
}

// setupFamily returns the members to which this one passes the board's handle, and the one from which it gets that.
func (l *layout) setupFamily() (children []int, parent int) {
	for _, lv := range l.members().levelsOf(l.self) {
		if first := lv.whole().first; first != l.self {
			return children, first
		}
		children = append(children, lv.other().first)
	}
	return children, nobody
}

func (g *Group) createBoard() (err error) {
	if err := g.Bell.Open(g.Process.Engine.Wake, g.Process.InProcess); err != nil {
		return err
	}
	n := len(g.twoLevels.local)
	g.segment, err = shm.Create("board", board.Size(n))
	if err != nil {
		return err
	}
	g.useBoard(g.segment.Bytes)
	return nil
}

func (g *Group) exportBoard(handle []byte) error {
	g.handle = g.Process.Export(g.segment.File)
	if copy(handle, g.handle) == 0 {
		return errors.New("no socket is left for sharing memory")
	}
	return nil
}

// importBoard starts mapping the board, unless it has. That waits for the parent, so it takes a goroutine.
func (g *Group) importBoard(handle []byte, parent int, tag uint64) error {
	if g.stopImport != nil {
		return nil
	}
	engine, l := g.Process.Engine, g.twoLevels
	if err := g.Bell.Open(engine.Wake, g.Process.InProcess); err != nil {
		return err
	}
	var ctx context.Context
	ctx, g.stopImport = context.WithCancel(context.Background())
	go func(handle [shm.HandleSize]byte) {
		segment, err := shm.ImportSegment(ctx, handle[:], board.Size(len(l.local)))
		engine.Lock()
		defer engine.Unlock()
		switch {
		case err == nil && ctx.Err() != nil:
			segment.CloseFile()
			shm.Unmap(segment.Bytes)
		case err == nil:
			g.segment = segment
			g.useBoard(segment.Bytes)
			g.Process.WakeTasks()
		case ctx.Err() == nil && g.Context.Revoked(tag) == nil:
			// The parent may have died or failed, and the news of that would be the better cause. So it is left to the parent,
			// which waits for this member, to fail the call.
			err = fmt.Errorf("rank %d cannot share memory with rank %d: %w", g.Rank, parent, err)
			g.Context.RevokeAt(g.Members[parent], tag, err)
		}
	}([shm.HandleSize]byte(handle))
	return nil
}

func (g *Group) useBoard(segment []byte) {
	g.board = board.New(segment, len(g.twoLevels.local), g.twoLevels.self, g.Bell)
	g.posts, g.reads = g.Process.Issued.Counter("sm", "collective", "post"), g.Process.Issued.Counter("sm", "collective", "read")
}

// endSetup lets go of all that making the board took.
func (g *Group) endSetup() {
	if g.segment != nil {
		shm.Unexport(g.handle)
		g.segment.CloseFile()
		g.segment, g.handle = nil, nil
	}
	if g.stopImport != nil {
		g.stopImport()
	}
}
