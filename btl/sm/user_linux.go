package sm

import (
	"fmt"
	"os"
	"strings"
)

// A user is a process's user id inside its user namespace, and outside it. A rootless container calls its user root, so
// ranks in and out of containers agree only on the second.
type user struct{ Inside, Outside uint32 }

func (u user) same(other user) bool { return u.Inside == other.Inside || u.Outside == other.Outside }

func ownUser() user {
	id := uint32(os.Geteuid())
	ranges, _ := os.ReadFile("/proc/self/uid_map") // without it, the id stands for itself
	for text := range strings.Lines(string(ranges)) {
		var inside, outside, count uint32
		if _, err := fmt.Sscan(text, &inside, &outside, &count); err == nil && id-inside < count {
			return user{id, outside + id - inside}
		}
	}
	return user{id, id}
}
