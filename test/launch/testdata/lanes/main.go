// Lanes runs on two ranks. For each line "KIND SIZE COUNT" of rank 0's input, they move COUNT times SIZE bytes, and check
// them. Rank 0 then prints "done" and the median of the seconds that one took.
package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"time"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/osc"
)

type step struct {
	ctx   context.Context
	world *mpi.Comm
	// data is what is sent, and got where it arrives.
	data, got []byte
	window    *osc.Window[byte]
}

var kinds = map[string]func(*step) error{"send": (*step).send, "swap": (*step).swap, "put": (*step).put, "get": (*step).get}

func main() {
	mpi.Run(func(ctx context.Context, world *mpi.Comm) error {
		if err := world.Barrier(ctx); err != nil {
			return err
		}
		fmt.Println("ready", world.Rank(), os.Getpid())
		for {
			var kind string
			var size, count int
			line := make([]byte, 64)
			if world.Rank() == 0 {
				_, _ = os.Stdin.Read(line) // the test waits for each line's answer before it writes the next
			}
			if err := mpi.Bcast(ctx, world, line, 0); err != nil {
				return err
			}
			if n, _ := fmt.Sscan(string(line), &kind, &size, &count); n < 3 {
				return nil
			}
			if err := run(&step{ctx: ctx, world: world, data: make([]byte, size), got: make([]byte, size)}, kind, count); err != nil {
				return err
			}
		}
	})
}

func run(s *step, kind string, count int) (err error) {
	_, _ = rand.NewChaCha8([32]byte{}).Read(s.data)
	if kind == "put" || kind == "get" {
		if s.window, err = osc.Create(s.ctx, s.world, s.got); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, s.window.Close(s.ctx)) }()
	}
	var took []time.Duration
	for range count {
		clear(s.got)
		if kind == "get" && s.world.Rank() == 0 {
			copy(s.got, s.data)
		}
		if err := s.world.Barrier(s.ctx); err != nil {
			return err
		}
		began := time.Now()
		if err := errors.Join(kinds[kind](s), s.world.Barrier(s.ctx)); err != nil {
			return err
		}
		took = append(took, time.Since(began))
		if (s.world.Rank() == 1 || kind == "swap") && !bytes.Equal(s.got, s.data) {
			return errors.New("wrong data")
		}
	}
	if slices.Sort(took); s.world.Rank() == 0 {
		fmt.Println("done", took[count/2].Seconds())
	}
	return nil
}

func (s *step) send() error {
	if s.world.Rank() == 0 {
		return mpi.Send(s.ctx, s.world, s.data, 1, 0)
	}
	_, err := mpi.Recv(s.ctx, s.world, s.got, 0, 0)
	return err
}

func (s *step) swap() error {
	other := 1 - s.world.Rank()
	_, err := mpi.Sendrecv(s.ctx, s.world, s.data, other, 0, s.got, other, 0)
	return err
}

func (s *step) put() error {
	if s.world.Rank() == 1 {
		return nil
	}
	return errors.Join(s.window.Put(s.ctx, s.data, 1, 0), s.window.Flush(s.ctx, 1))
}

func (s *step) get() error {
	if s.world.Rank() == 0 {
		return nil
	}
	return errors.Join(s.window.Get(s.ctx, s.got, 0, 0), s.window.Flush(s.ctx, 0))
}
