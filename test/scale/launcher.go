package main

import (
	"context"
	"encoding/binary"
	"slices"
	"sync/atomic"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/directory"
	"github.com/gorun-hpc/mpi/internal/boot"
	"github.com/gorun-hpc/mpi/internal/boot/audit"
	"github.com/gorun-hpc/mpi/internal/trace"
)

// A launcher places a rank of a boot.Group on its host, and counts what passes between the two.
type launcher struct {
	boot.Launcher
	job  boot.Job
	node *node
	// over says that the job is being taken down. Telling each rank of every other's end would take long then.
	over *atomic.Bool
}

func (l *launcher) Job() boot.Job { return l.job }

// Exchange counts each look-up as a question and an answer, as it is under PMI.
func (l *launcher) Exchange(ctx context.Context, entry directory.Entry) (*directory.Directory, error) {
	all, err := l.Launcher.Exchange(ctx, entry)
	if err != nil {
		return nil, err
	}
	l.node.count(2, len(all.Layout))
	for _, value := range entry.Values(btl.PeerID(l.job.Rank), all.Layout) {
		l.node.count(0, len(value))
	}
	return &directory.Directory{Layout: slices.Clip(all.Layout), Fetch: func(key directory.Key) ([]byte, error) {
		value, err := all.Fetch(key)
		l.node.count(2, binary.Size(key)+len(value))
		return value, err
	}}, nil
}

func (l *launcher) Watch(o boot.Observer) { l.Launcher.Watch(observer{o, l.node}) }

func (l *launcher) Audit(ctx context.Context, r audit.Report) (audit.Verdict, error) {
	l.node.count(2, len(r.Checksums)*(1+binary.Size(audit.Checksum{})))
	return l.Launcher.Audit(ctx, r)
}

func (l *launcher) Finish(ctx context.Context) error {
	l.node.count(2, 0)
	return l.Launcher.Finish(ctx)
}

func (l *launcher) Lost(peer int, cause error) {
	if !l.over.Load() {
		l.Launcher.Lost(peer, cause)
	}
}

func (l *launcher) Abort(f boot.Failure) {
	if !l.over.Load() {
		l.Launcher.Abort(f)
	}
}

// Close has nothing to do, since a rank has finished or aborted by then.
func (l *launcher) Close(*trace.Stats) error { return nil }

type observer struct {
	boot.Observer
	node *node
}

func (o observer) RankFailed(rank int, cause error) {
	o.node.count(1, len(cause.Error()))
	o.Observer.RankFailed(rank, cause)
}
