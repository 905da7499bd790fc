package main

import (
	"encoding/binary"
	"slices"
)

// A record carries a word after its hash, so that a word is hashed once, while it is
// being found. The hash's high bits pick the owner, and its low bits a slot there.
const hashSize = 4

func appendRecord(record, word []byte, hash uint32) []byte {
	return append(binary.LittleEndian.AppendUint32(record, hash), word...)
}

func owner(hash uint32, ranks int) int { return int(uint64(hash) * uint64(ranks) >> 32) }

// A table counts the words that one rank owns, by open addressing.
type table struct {
	// slots has a power of two for a length, and is at most three quarters full.
	slots    []slot
	distinct int
	// text holds the words end to end, which leaves the garbage collector nothing to trace.
	text []byte
}

// A slot is free while its count is 0.
type slot struct {
	hash, length uint32
	start        int
	count        int64
}

func (t *table) word(s *slot) []byte { return t.text[s.start:][:s.length] }

func (t *table) add(record []byte) {
	if 4*t.distinct >= 3*len(t.slots) {
		t.grow()
	}
	hash, word := binary.LittleEndian.Uint32(record), record[hashSize:]
	for i := int(hash); ; i++ {
		switch s := &t.slots[i&(len(t.slots)-1)]; {
		case s.count == 0:
			*s = slot{hash, uint32(len(word)), len(t.text), 1}
			t.text = append(t.text, word...)
			t.distinct++
			return
		case s.hash == hash && string(t.word(s)) == string(word):
			s.count++
			return
		}
	}
}

func (t *table) grow() {
	old := slices.DeleteFunc(t.slots, func(s slot) bool { return s.count == 0 })
	t.slots = make([]slot, max(2*len(t.slots), 64))
	mask := len(t.slots) - 1
	for _, s := range old {
		i := int(s.hash) & mask
		for t.slots[i].count != 0 {
			i = (i + 1) & mask
		}
		t.slots[i] = s
	}
}

func (t *table) report() *report {
	r := &report{Distinct: int64(t.distinct)}
	for _, s := range t.slots {
		r.Words += s.count
		if s.count >= r.threshold() {
			r.offer(entry{string(t.word(&s)), s.count})
		}
	}
	return r
}
