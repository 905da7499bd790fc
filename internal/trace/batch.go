package trace

import (
	"encoding/binary"
	"iter"
)

// A Batch is what a process has recorded since its previous batch.
type Batch struct {
	// Shard numbers the shards of a worker, each of which records by itself. It is 0 for a rank.
	Shard int
	// Data holds the records, as varints that may index Strings.
	Data    []byte
	Strings []string
	// Open lists the spans that have not ended, the outermost first.
	Open []Record
	// Dropped counts the records that found no room.
	Dropped int64
	// Taken is when the batch was made.
	Taken int64
	// Ahead is how far the clock of the recording process is ahead of that of the process that now has the batch.
	// Whoever receives a batch from another host adds the difference between their clocks.
	Ahead int64
}

// recordFields is the number of varints in a record.
const recordFields = 8

// An encoder fills a batch. A record takes about 12 bytes.
type encoder struct {
	Batch
	index map[string]int64
	// stringBytes estimates the memory of Strings and index.
	stringBytes int
	lastStart   int64
}

func (e *encoder) size() int { return len(e.Data) + e.stringBytes }

func (e *encoder) add(r *Record) {
	for _, n := range [recordFields]int64{e.intern(r.Name), e.intern(r.Detail), r.Peer, r.Tag, r.Bytes, r.Start - e.lastStart, r.Duration, r.Lane} {
		e.Data = binary.AppendVarint(e.Data, n)
	}
	e.lastStart = r.Start
}

func (e *encoder) intern(s string) int64 {
	const overhead = 48
	i, known := e.index[s]
	if !known {
		if e.index == nil {
			e.index = map[string]int64{}
		}
		i = int64(len(e.Strings))
		e.index[s], e.Strings = i, append(e.Strings, s)
		e.stringBytes += len(s) + overhead
	}
	return i
}

// Records yields the records in the order in which they ended. It stops at one that is malformed.
func (b *Batch) Records() iter.Seq[Record] {
	return func(yield func(Record) bool) {
		var start int64
		for data := b.Data; ; {
			var f [recordFields]int64
			for i := range f {
				var n int
				f[i], n = binary.Varint(data)
				if n <= 0 {
					return
				}
				data = data[n:]
			}
			if max(uint64(f[0]), uint64(f[1])) >= uint64(len(b.Strings)) {
				return
			}
			start += f[5]
			if !yield(Record{Event{b.Strings[f[0]], f[2], f[3], f[4], b.Strings[f[1]]}, start, f[6], f[7]}) {
				return
			}
		}
	}
}
