package sm

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
	"github.com/gorun-hpc/mpi/internal/sys/shm"
)

// A process is a neighbour, as process_vm_readv and process_vm_writev name it.
//
// An id alone may name another process: in another PID namespace, or once the neighbour has died. So the neighbour
// keeps a random token in a page at a random address, and each system call copies that token ahead of the data. The
// kernel stops at the first address that is not mapped, so a write reaches another process only if that has a page
// at the same random address. A read also compares the token.
type process struct {
	ID             uint32
	TokenAt, Token uint64
}

const tokenSize = 8

// reachable reports whether the kernel lets this process into p's memory.
func (p *process) reachable() bool {
	_, err := p.copyOnce(nil, 0, false)
	return err == nil
}

func (p *process) copy(local []byte, address uint64, write bool) error {
	// The kernel stops short at a page that it cannot reach.
	for len(local) > 0 {
		n, err := p.copyOnce(local[:min(len(local), shm.MaxCrossCopy)], address, write)
		if err != nil {
			return err
		}
		if n == 0 {
			return fmt.Errorf("copy memory of process %d: %w", p.ID, unix.EFAULT)
		}
		local, address = local[n:], address+uint64(n)
	}
	return nil
}

func (p *process) copyOnce(local []byte, address uint64, write bool) (n int, err error) {
	var token uint64
	here := [2]unix.Iovec{{Base: &raw.BytesOf(&token)[0], Len: tokenSize}}
	if len(local) > 0 {
		here[1] = unix.Iovec{Base: &local[0], Len: uint64(len(local))}
	}
	there := [2]unix.RemoteIovec{{Base: uintptr(p.TokenAt), Len: tokenSize}, {Base: uintptr(address), Len: len(local)}}
	if write {
		token = p.Token
	}
	n, err = shm.CrossCopy(int(p.ID), &here, &there, write)
	switch {
	case errors.Is(err, unix.ESRCH), errors.Is(err, unix.EFAULT), err == nil && token != p.Token:
		return 0, fmt.Errorf("%w: process %d is gone", btl.ErrPeerFailed, p.ID)
	case err != nil:
		return 0, fmt.Errorf("%w: process %d: %w", errNoSingleCopy, p.ID, err)
	}
	return n - tokenSize, nil
}
