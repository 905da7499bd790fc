package main

// A table counts the words that one rank owns.
type table struct {
	// index leads to counts, because Go can look up a []byte without allocating, but not store under one.
	index  map[string]int
	counts []int64
}

func (t *table) add(word []byte) {
	if i, ok := t.index[string(word)]; ok {
		t.counts[i]++
		return
	}
	t.index[string(word)] = len(t.counts)
	t.counts = append(t.counts, 1)
}

func (t *table) report() *report {
	r := &report{Distinct: int64(len(t.index))}
	for word, i := range t.index {
		r.Words += t.counts[i]
		r.offer(entry{word, t.counts[i]})
	}
	return r
}
