package sock

import (
	"crypto/sha256"
	"os"
	"sync"
)

// A Locality is equal for processes that reach each other over loopback and abstract sockets.
type Locality [12]byte

// OwnLocality returns this process's Locality. Without /proc, it stands for the host name alone.
var OwnLocality = sync.OnceValue(func() Locality {
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	namespace, _ := os.Readlink("/proc/self/ns/net")
	if err != nil {
		namespace, _ = os.Hostname()
	}
	sum := sha256.Sum256(append(boot, namespace...))
	return Locality(sum[:])
})
