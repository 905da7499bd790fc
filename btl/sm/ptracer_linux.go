package sm

import "golang.org/x/sys/unix"

// Single copy needs the right to trace the other process. Yama's scope 1, which is Ubuntu's default, gives that right
// only to a process's ancestors, and to the one process that it names and that one's descendants.

// SingleCopy implements optional.SingleCopier.
func (m *module) SingleCopy() bool { return !m.memory.noSingleCopy }

// AdmitDescendants implements optional.SingleCopier. The kernel is told only once some memory is registered.
func (m *module) AdmitDescendants(ancestor int) {
	m.memory.tracer = uintptr(ancestor)
	if ancestor == 0 {
		m.memory.tracer = unix.PR_SET_PTRACER_ANY
	}
}

// nameTracer holds for all threads, until the process ends.
func (mem *memory) nameTracer() {
	if mem.tracer == 0 || mem.noSingleCopy {
		return
	}
	// The call fails with EINVAL on a kernel without Yama, where it is not needed. After any other failure the
	// neighbours find single copy denied, and use messages.
	_ = unix.Prctl(unix.PR_SET_PTRACER, mem.tracer, 0, 0, 0)
}
