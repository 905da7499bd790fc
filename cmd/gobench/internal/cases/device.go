package cases

import (
	"errors"
	"os"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/device"
	"github.com/gorun-hpc/mpi/internal/sys/shm"
)

// deviceStream is the bandwidth case between two devices. Its yardstick is the origin's copy of the same buffers to pinned
// host memory.
func deviceStream(r *rank, size int) (*workload, error) {
	d, err := r.openDevice(r.me)
	if err != nil {
		return nil, err
	}
	buf, err := device.Allocate[byte](d, inFlight*size)
	if err != nil {
		return nil, err
	}
	page := os.Getpagesize()
	pinned, err := shm.Private((len(buf) + page - 1) / page * page)
	if err != nil {
		return nil, err
	}
	if err := d.Pin(pinned); err != nil {
		return nil, err
	}
	host := pinned[:len(buf)]
	l := lane{rank: r, buf: buf, reqs: make([]mpi.Request, inFlight)}
	messages := &workload{ops: inFlight, run: l.run, check: nothing, bytes: size}
	messages.yardstick = &workload{ops: inFlight, run: nothing, check: nothing}
	messages.close = func() error {
		defer shm.Unmap(pinned)
		return errors.Join(d.Unpin(pinned), device.Free(buf))
	}
	if r.me == target {
		messages.check = func(int) error {
			if err := device.Copy(host, buf); err != nil {
				return err
			}
			return expect(host, r.seed)
		}
		return messages, nil
	}
	messages.prepare = func() error {
		fill(host, r.seed)
		return device.Copy(buf, host)
	}
	messages.yardstick.prepare = func() error {
		defer clear(host)
		return messages.prepare()
	}
	messages.yardstick.run = func(steps int) (err error) {
		for i := 0; i < steps*inFlight && err == nil; i++ {
			at := i % inFlight * size
			err = d.Copy(host[at:][:size], buf[at:][:size])
		}
		return err
	}
	messages.yardstick.check = func(int) error { return expect(host, r.seed) }
	return messages, nil
}

// measureAgainst measures a workload that has a yardstick.
func (r *rank) measureAgainst(w *workload) (Result, error) {
	yardstick, err := r.measure(w.yardstick)
	if err != nil {
		return Result{}, err
	}
	r.last = tally{}
	result, err := r.measure(w)
	if err == nil && r.me == origin {
		result.Bandwidth = result.Ops * float64(w.bytes) / result.Seconds
		result.CopyBandwidth = yardstick.Ops * float64(w.bytes) / yardstick.Seconds
		result.Ratio = result.Bandwidth / result.CopyBandwidth
	}
	return result, err
}
