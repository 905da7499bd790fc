package main

import "iter"

// A kmer has two bits for each base, and the first base highest, so that k-mers sort as their text does.
type kmer uint64

const maxK = 32

func (m kmer) text(k int) string {
	text := make([]byte, k)
	for i := range text {
		text[k-1-i] = bases[m>>(2*i)&3]
	}
	return string(text)
}

// hash is SplitMix64's last step. Its remainder picks a rank, and its high bits a slot there.
func (m kmer) hash() uint64 {
	m = (m ^ m>>30) * 0xbf58476d1ce4e5b9
	m = (m ^ m>>27) * 0x94d049bb133111eb
	return uint64(m ^ m>>31)
}

func (m kmer) owner(ranks int) int { return int(m.hash() % uint64(ranks)) }

// kmers yields the k-mers of a chunk of codes.
func (o options) kmers(chunk []byte) iter.Seq[kmer] {
	return func(yield func(kmer) bool) {
		mask := ^kmer(0) >> (64 - 2*o.k)
		var forward, reverse kmer
		length := 0
		for _, code := range chunk {
			if code == gap {
				length = 0
				continue
			}
			forward = (forward<<2 | kmer(code)) & mask
			reverse = reverse>>2 | kmer(3-code)<<(2*o.k-2)
			m := forward
			if o.canonical {
				m = min(forward, reverse)
			}
			if length++; length >= o.k && !yield(m) {
				return
			}
		}
	}
}
