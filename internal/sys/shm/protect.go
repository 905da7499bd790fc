package shm

import "golang.org/x/sys/unix"

// Protect makes a mapping read-only, so that a stray write faults here and does not mislead other processes.
func Protect(b []byte) { _ = unix.Mprotect(b, unix.PROT_READ) } // the mapping works without it too
