// Stencil spreads heat over a square plate with cold edges, and draws the result as a PNG.
//
//	gorun -n 4 ./examples/stencil [-size N] [-steps N] [-o FILE]
//
// The ranks form a grid, and each keeps a tile of the plate in a window. Before every step
// a rank puts its tile's outer rows and columns into the halos of its four neighbours.
package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"image"
	"image/color"
	"image/png"
	"math"
	"os"
	"slices"

	"github.com/gorun-hpc/mpi"
)

func main() {
	size := flag.Int("size", 256, "cells along each side")
	steps := flag.Int("steps", 500, "time steps")
	path := flag.String("o", "heat.png", "the `file` to write")
	flag.Parse()
	mpi.Run(func(ctx context.Context, world *mpi.Comm) error {
		if *size < 1 || *size > 1<<16 || *steps < 0 || flag.NArg() > 0 {
			return errors.New("usage: stencil [-size 1..65536] [-steps 0..] [-o FILE]")
		}
		plate, err := simulate(ctx, world, *size, *steps)
		if err != nil || world.Rank() != 0 {
			return err
		}
		if err := draw(*path, plate, *size); err != nil {
			return err
		}
		fmt.Printf("size=%d steps=%d hottest=%.6f file=%s\n", *size, *steps, slices.Max(plate), *path)
		return nil
	})
}

// initial is the temperature at the start: a hot ring, off centre.
func initial(y, x, size int) float64 {
	if r := math.Hypot(float64(y)/float64(size)-0.45, float64(x)/float64(size)-0.4); r > 0.15 && r < 0.33 {
		return 1
	}
	return 0
}

// simulate is collective, and returns the plate on rank 0, row by row.
func simulate(ctx context.Context, world *mpi.Comm, size, steps int) (plate []float64, err error) {
	grid, err := mpi.NewGrid(ctx, world, []int{0, 0}, nil)
	if err != nil {
		return nil, err
	}
	t, err := newTile(ctx, grid, size)
	if err != nil {
		return nil, err
	}
	for range steps {
		if err := t.exchange(ctx); err != nil {
			return nil, err
		}
		t.step()
	}
	plate, err = t.collect(ctx)
	if err != nil {
		return nil, err
	}
	return plate, errors.Join(t.window.Close(ctx), grid.Close(ctx))
}

// draw shows temperatures from 0 to 1 as black, red, yellow and white.
func draw(path string, plate []float64, size int) error {
	img := image.NewRGBA(image.Rect(0, 0, size, size))
	for i, heat := range plate {
		channel := func(from float64) uint8 { return uint8(255 * min(max(3*heat-from, 0), 1)) }
		img.SetRGBA(i%size, i/size, color.RGBA{channel(0), channel(1), channel(2), 255})
	}
	var b bytes.Buffer
	if err := png.Encode(&b, img); err != nil {
		return err
	}
	return os.WriteFile(path, b.Bytes(), 0o666)
}
