// Package locality tells whether two processes share a kernel and a network
// namespace, which host names cannot: containers reuse them and tests invent them.
package locality

import (
	"crypto/sha256"
	"os"
	"sync"
)

// An ID is equal for processes that reach each other over loopback and abstract sockets.
type ID [12]byte

// Self returns this process's ID. Without /proc, it stands for the host name alone.
var Self = sync.OnceValue(func() ID {
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	namespace, _ := os.Readlink("/proc/self/ns/net")
	if err != nil {
		namespace, _ = os.Hostname()
	}
	sum := sha256.Sum256(append(boot, namespace...))
	return ID(sum[:])
})
