package hostfile

import "fmt"

// Place returns, for each of n ranks, the index of its host. Every host's Slots must be known.
//
// Ranks fill one host's slots after another's or, with byNode, go to each host
// in turn. When all slots are taken a new round begins, within MaxSlots.
func Place(hosts []Host, n int, byNode bool) ([]int, error) {
	placed := make([]int, 0, n)
	used := make([]int, len(hosts))
	for round := 1; len(placed) < n; round++ {
		before := len(placed)
		for more := true; more; {
			more = false
			for i, h := range hosts {
				room := round * h.Slots
				if h.MaxSlots > 0 {
					room = min(room, h.MaxSlots)
				}
				if byNode {
					room = min(room, used[i]+1)
				}
				for ; used[i] < room && len(placed) < n; used[i]++ {
					placed, more = append(placed, i), true
				}
			}
		}
		if len(placed) == before {
			return nil, fmt.Errorf("%d ranks do not fit: max_slots allows %d", n, before)
		}
	}
	return placed, nil
}
