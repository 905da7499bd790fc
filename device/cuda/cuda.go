// Package cuda lets buffers lie in the memory of NVIDIA's GPUs. It loads the driver's library when a GPU is first opened,
// so nothing of CUDA is needed to build. A program that imports it is linked dynamically, even without cgo.
//
// The library's copies do not wait for the program's kernels. Synchronise the streams that use a buffer before passing it
// to a call.
//
// This package has run only against a stand-in for the driver, and never on a GPU.
package cuda

import (
	"errors"
	"fmt"
	"sync"

	"github.com/gorun-hpc/mpi/device"
)

// ErrNoGPU says that the machine has no driver, or no GPU that the process may see.
var ErrNoGPU = errors.New("no CUDA GPU")

// Open returns the GPU with an index as CUDA counts them, the same value each time, and registers it. From then on the
// library recognises device and managed memory, whoever has allocated it and on whichever GPU.
//
// The GPU's primary context, which CUDA's runtime API uses too, stays retained until the process ends. The program must
// not reset it.
func Open(index int) (device.Device, error) {
	g, err := open(index)
	if err != nil {
		return nil, fmt.Errorf("cuda: Open(%d): %w", index, err)
	}
	g.register()
	return g, nil
}

func open(index int) (*gpu, error) {
	all, err := gpus()
	if err != nil {
		return nil, err
	}
	if index < 0 || index >= len(all) {
		return nil, fmt.Errorf("no such GPU: the process sees %d", len(all))
	}
	_, err = all[index].primaryContext()
	return all[index], err
}

// gpus finds the GPUs. It makes no context, which would take memory on each.
var gpus = sync.OnceValues(func() ([]*gpu, error) {
	d, err := loadDriver()
	if err != nil {
		return nil, err
	}
	var count int32
	if r := d.init(0); r != errorNoDevice {
		if err := d.check("cuInit", r); err != nil {
			return nil, err
		}
		if err := d.check("cuDeviceGetCount", d.deviceGetCount(&count)); err != nil {
			return nil, err
		}
	}
	if count == 0 {
		return nil, fmt.Errorf("%w: the driver finds none (see nvidia-smi and CUDA_VISIBLE_DEVICES)", ErrNoGPU)
	}
	all := make([]*gpu, count)
	for ordinal := range count {
		if all[ordinal], err = newGPU(d, ordinal, all); err != nil {
			return nil, err
		}
	}
	return all, nil
})
