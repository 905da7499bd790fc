package main

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/cmd/gobench/internal/cases"
)

// takeTurns runs a case for each line "CASE SECONDS" in this rank's named pipe. Between them the rank sleeps in the
// read, and leaves the cores to another contestant.
func takeTurns(ctx context.Context, world *mpi.Comm, dir string, o cases.Options) error {
	pipe, err := os.Open(filepath.Join(dir, strconv.Itoa(world.Rank())))
	if err != nil {
		return err
	}
	defer pipe.Close()
	turns := bufio.NewScanner(pipe)
	for turns.Scan() {
		var spec string
		var seconds float64
		if _, err := fmt.Sscan(turns.Text(), &spec, &seconds); err != nil {
			return fmt.Errorf("turn %q: want a case and its seconds: %w", turns.Text(), err)
		}
		c, err := cases.Parse(spec)
		if err != nil {
			return err
		}
		o.Time = time.Duration(seconds * float64(time.Second))
		if err := runCase(ctx, world, c, o); err != nil {
			return err
		}
	}
	return turns.Err()
}
