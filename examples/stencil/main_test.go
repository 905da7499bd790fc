package main

import (
	"context"
	"fmt"
	"image/color"
	"image/png"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/internal/testenv/testjob"
)

func serial(size, steps int) []float64 {
	plate := make([]float64, size*size)
	for i := range plate {
		plate[i] = initial(i/size, i%size, size)
	}
	for range steps {
		old := slices.Clone(plate)
		at := func(y, x int) float64 {
			if min(y, x) < 0 || max(y, x) >= size {
				return 0
			}
			return old[y*size+x]
		}
		for i := range plate {
			y, x := i/size, i%size
			plate[i] = (at(y, x) + at(y-1, x) + at(y+1, x) + at(y, x-1) + at(y, x+1)) / 5
		}
	}
	return plate
}

func TestAgreesWithSerial(t *testing.T) {
	for _, c := range []struct{ ranks, size, steps int }{{1, 9, 4}, {4, 16, 0}, {4, 16, 20}, {6, 23, 31}, {5, 3, 3}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			want := serial(c.size, c.steps)
			require.Positive(t, slices.Max(want))
			testjob.Each(t, testjob.Transports(), c.ranks, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
				got, err := simulate(ctx, world, c.size, c.steps)
				if world.Rank() == 0 {
					assert.Equal(t, want, got)
				}
				return err
			})
		})
	}
}

func TestDraw(t *testing.T) {
	path := filepath.Join(t.TempDir(), "heat.png")
	require.NoError(t, draw(path, []float64{0, 0.5, 1, 0}, 2))
	file, err := os.Open(path)
	require.NoError(t, err)
	defer file.Close()
	img, err := png.Decode(file)
	require.NoError(t, err)
	assert.Equal(t,
		[]color.Color{color.RGBA{0, 0, 0, 255}, color.RGBA{255, 127, 0, 255}, color.RGBA{255, 255, 255, 255}},
		[]color.Color{img.At(0, 0), img.At(1, 0), img.At(0, 1)})
}
