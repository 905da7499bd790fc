package hostfile

import "fmt"

// Place returns, for each of n ranks, the index of its entry. Every entry's Slots must be known.
//
// Ranks fill one entry's slots after another's or, with byNode, go to each entry
// in turn. When all slots are taken a new round begins, within MaxSlots.
func Place(hosts []Host, n int, byNode bool) ([]int, error) {
	placed := make([]int, 0, n)
	// onHost points to a count that all entries of a host share.
	onHost, counts := make([]*int, len(hosts)), map[string]*int{}
	for i, h := range hosts {
		if counts[h.Key()] == nil {
			counts[h.Key()] = new(int)
		}
		onHost[i] = counts[h.Key()]
	}
	used := make([]int, len(hosts))
	for round := 1; len(placed) < n; round++ {
		before := len(placed)
		for more := true; more; {
			more = false
			for i, h := range hosts {
				room := min(round*h.Slots-used[i], n-len(placed))
				if h.MaxSlots > 0 {
					room = min(room, h.MaxSlots-*onHost[i])
				}
				if byNode {
					room = min(room, 1)
				}
				for range room {
					placed, more = append(placed, i), true
					used[i]++
					*onHost[i]++
				}
			}
		}
		if len(placed) == before {
			return nil, fmt.Errorf("%d ranks do not fit: max_slots allows %d", n, before)
		}
	}
	return placed, nil
}
