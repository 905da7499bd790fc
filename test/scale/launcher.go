package main

import (
	"context"

	"github.com/gorun-hpc/mpi/internal/boot"
)

// A launcher places a rank of a boot.Group on its host, and counts what passes between the two.
type launcher struct {
	boot.Launcher
	job  boot.Job
	node *node
}

func (l *launcher) Job() boot.Job { return l.job }

func (l *launcher) Exchange(ctx context.Context, address []byte) ([][]byte, error) {
	all, err := l.Launcher.Exchange(ctx, address)
	l.node.count(2, len(address))
	for _, a := range all {
		l.node.count(0, len(a))
	}
	return all, err
}

func (l *launcher) Watch(o boot.Observer) { l.Launcher.Watch(observer{o, l.node}) }

func (l *launcher) Finish(ctx context.Context) error {
	l.node.count(2, 0)
	return l.Launcher.Finish(ctx)
}

type observer struct {
	boot.Observer
	node *node
}

func (o observer) RankFailed(rank int, cause error) {
	o.node.count(1, len(cause.Error()))
	o.Observer.RankFailed(rank, cause)
}
