package cuda

import (
	"errors"
	"fmt"
	"runtime"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/device"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

type gpu struct {
	*driver
	ordinal int32
	handle  handle
	pci     string
	// all holds the process's GPUs by their ordinals.
	all      []*gpu
	register func()
	// allocated has the addresses that Free may take, so that it leaves another library's memory alone.
	allocated sync.Map

	mu sync.Mutex
	// primary is 0 until it is needed.
	primary context
	// idle holds the streams that no copy is using. With one each, copies neither queue nor wait for each other's end.
	idle []stream
}

func newGPU(d *driver, ordinal int32, all []*gpu) (*gpu, error) {
	g := &gpu{driver: d, ordinal: ordinal, all: all}
	g.register = sync.OnceFunc(func() { device.Register(g) })
	if err := d.check("cuDeviceGet", d.deviceGet(&g.handle, ordinal)); err != nil {
		return nil, err
	}
	var id [32]byte
	if d.deviceGetPCIBusID(&id[0], int32(len(id)), g.handle) == success {
		g.pci = sysfsForm(unix.ByteSliceToString(id[:]))
	}
	return g, nil
}

// sysfsForm rewrites a PCI address, which CUDA gives in hexadecimal digits of any case and number.
func sysfsForm(id string) string {
	var domain, bus, slot, function uint32
	if _, err := fmt.Sscanf(id, "%x:%x:%x.%x", &domain, &bus, &slot, &function); err != nil {
		return ""
	}
	return fmt.Sprintf("%04x:%02x:%02x.%x", domain, bus, slot, function)
}

func (g *gpu) String() string     { return fmt.Sprint("cuda:", g.ordinal) }
func (g *gpu) PCIAddress() string { return g.pci }

func (g *gpu) KindOf(address uintptr) btl.MemoryKind {
	kind := btl.CUDAMemory
	switch a, r := g.attributesOf(address); {
	case r == errorInvalidValue || r == errorInvalidContext:
		return btl.HostMemory
	case r != success:
		// The driver is past answering, as after a kernel's fault. A copy will report that, where the CPU might fault.
		return kind
	case a.memoryType == memoryTypeHost && a.context == 0 && g.isVirtual(address):
		// It lies on the host, but may be mapped for GPUs alone.
		return kind
	case a.managed == 0 && a.memoryType != memoryTypeDevice:
		return btl.HostMemory
	case a.ordinal != g.ordinal && a.ordinal >= 0 && int(a.ordinal) < len(g.all):
		// Some memory can be copied only in a context of its own GPU, which the program need not have opened.
		g.all[a.ordinal].register()
		return btl.HostMemory
	case a.managed != 0:
		kind = btl.CUDAManagedMemory
	}
	return kind
}

func (g *gpu) primaryContext() (context, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.primary == 0 {
		var c context
		if err := g.check("cuDevicePrimaryCtxRetain", g.devicePrimaryCtxRetain(&c, g.handle)); err != nil {
			return 0, err
		}
		g.primary = c
	}
	return g.primary, nil
}

// inContext runs f in the GPU's primary context. The current context belongs to the thread, which a goroutine may leave at
// any time, and on which the program may have one of its own.
func (g *gpu) inContext(f func() error) error {
	c, err := g.primaryContext()
	if err != nil {
		return err
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := g.check("cuCtxPushCurrent", g.ctxPushCurrent(c)); err != nil {
		return err
	}
	err = f()
	return errors.Join(err, g.check("cuCtxPopCurrent", g.ctxPopCurrent(&c)))
}

func (g *gpu) Allocate(size int) ([]byte, error) {
	var address uintptr
	if err := g.inContext(func() error { return g.check("cuMemAlloc", g.memAlloc(&address, uintptr(size))) }); err != nil {
		return nil, err
	}
	g.allocated.Store(address, nil)
	return raw.Foreign(address, size), nil
}

func (g *gpu) Free(buf []byte) error {
	address := uintptr(raw.Address(buf))
	if _, ours := g.allocated.LoadAndDelete(address); !ours {
		return errors.New("the slice does not begin one that Allocate has returned")
	}
	return g.inContext(func() error { return g.check("cuMemFree", g.memFree(address)) })
}

func (g *gpu) Pin(host []byte) error {
	return g.inContext(func() error {
		return g.check("cuMemHostRegister", g.memHostRegister(&host[0], uintptr(len(host)), hostRegisterPortable))
	})
}

func (g *gpu) Unpin(host []byte) error {
	return g.inContext(func() error { return g.check("cuMemHostUnregister", g.memHostUnregister(&host[0])) })
}

// Copy does not use cuMemcpy. That waits for the program's kernels, which may be waiting for this data, and yet may return
// before a copy from pageable or device memory has arrived.
func (g *gpu) Copy(dst, src []byte) error {
	defer runtime.KeepAlive(dst)
	defer runtime.KeepAlive(src)
	return g.inContext(func() error {
		s, err := g.takeStream()
		if err != nil {
			return err
		}
		defer g.putStream(s)
		if err := g.check("cuMemcpyAsync", g.memcpyAsync(&dst[0], &src[0], uintptr(len(src)), s)); err != nil {
			return err
		}
		return g.check("cuStreamSynchronize", g.streamSynchronize(s))
	})
}

// takeStream needs the context.
func (g *gpu) takeStream() (s stream, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if last := len(g.idle) - 1; last >= 0 {
		s, g.idle = g.idle[last], g.idle[:last]
		return s, nil
	}
	err = g.check("cuStreamCreate", g.streamCreate(&s, streamNonBlocking))
	return s, err
}

func (g *gpu) putStream(s stream) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.idle = append(g.idle, s)
}
