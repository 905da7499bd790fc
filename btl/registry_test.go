package btl_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gorun-hpc/mpi/btl"
)

func TestRegistry(t *testing.T) {
	open := func(btl.Config) (btl.Module, error) { return nil, btl.ErrUnavailable }
	if len(btl.Factories()) == 0 { // the registry outlives a repeated test
		btl.Register(btl.Factory{Name: "slow", Exclusivity: 1, Open: open})
		btl.Register(btl.Factory{Name: "fast", Exclusivity: 2, Open: open})
	}
	factories := btl.Factories()
	assert.Equal(t, []string{"fast", "slow"}, []string{factories[0].Name, factories[1].Name})
	assert.PanicsWithValue(t, "btl: transport slow registered twice", func() { btl.Register(btl.Factory{Name: "slow", Open: open}) })
}
