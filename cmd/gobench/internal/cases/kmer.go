package cases

import "github.com/gorun-hpc/mpi/osc"

const (
	kmerBases = 31
	readBases = 150
	readKmers = readBases - kmerBases + 1
	stepReads = exchangeItems / readKmers
)

// A kmerCount is a rank's part in counting the k-mers of reads from a random genome.
type kmerCount struct {
	*rank
	layout
	// genome has a byte from 0 to 3 for each base.
	genome []byte
	// slots is a hash table with linear probing.
	slots []kmerSlot
	// kmers holds those of the latest read, away from the cache lines that a consumer reads.
	kmers *[readKmers]uint64
}

type kmerSlot struct {
	// key is the k-mer plus 1, or 0 in a free slot.
	key   uint64
	count int64
}

// newKmerCount makes a genome whose k-mers fill half of the ranks' slots, and enters them. That is a table's state for
// most of a real run, and it keeps the version that gets further in a turn from meeting a fuller table.
func newKmerCount(r *rank, bits int) *kmerCount {
	c := &kmerCount{
		rank: r, layout: layout{uint8(bits)}, genome: make([]byte, 1<<bits+readBases),
		slots: touchedSlice[kmerSlot](1 << bits), kmers: new([readKmers]uint64),
	}
	var bases stream
	for i := range c.genome {
		c.genome[i] = byte(bases.next() & 3)
	}
	for at := 0; at < c.partLen()+readKmers; at += readKmers {
		c.addOwn(c.kmersAt(min(at, c.partLen())), 0)
	}
	return c
}

func kmersByQueue(r *rank, bits int) (*workload, error) {
	c := newKmerCount(r, bits)
	q, err := osc.NewQueue(r.ctx, r.world, func(_ *osc.Queue[uint64], record []uint64) error {
		c.add(record[0], 1)
		return nil
	})
	run := func(steps int) error {
		reads := r.input(r.me)
		for range steps * stepReads {
			kmers := c.nextRead(&reads)
			for i, kmer := range kmers {
				if err := q.Push(r.ctx, kmers[i:i+1], c.owner(kmer)); err != nil {
					return err
				}
			}
		}
		return q.Drain(r.ctx)
	}
	return &workload{ops: 2 * stepReads * readKmers, run: run, check: c.check, close: func() error { return q.Close(r.ctx) }}, err
}

func kmersByAlltoallv(r *rank, bits int) (*workload, error) {
	c := newKmerCount(r, bits)
	out, in := newBuckets[uint64](), newInbox[uint64]()
	run := func(steps int) error {
		reads := r.input(r.me)
		for range steps {
			out.reset()
			for range stepReads {
				for _, kmer := range c.nextRead(&reads) {
					out.add(c.owner(kmer), kmer)
				}
			}
			if err := in.exchange(r, out); err != nil {
				return err
			}
			for _, kmers := range in.from {
				for _, kmer := range kmers {
					c.add(kmer, 1)
				}
			}
		}
		return nil
	}
	return &workload{ops: 2 * stepReads * readKmers, run: run, check: c.check}, nil
}

// nextRead returns the k-mers of a read from a random place.
func (c *kmerCount) nextRead(reads *stream) []uint64 {
	_, at := c.locate(reads.next())
	return c.kmersAt(at)
}

// kmersAt encodes a read's k-mers with two bits for each base. They are valid until the next call.
func (c *kmerCount) kmersAt(at int) []uint64 {
	read, kmers := c.genome[at:][:readBases], c.kmers
	var kmer uint64
	for _, base := range read[:kmerBases-1] {
		kmer = kmer<<2 | uint64(base)
	}
	for i, base := range read[kmerBases-1:] {
		kmer = (kmer<<2 | uint64(base)) & (1<<(2*kmerBases) - 1)
		kmers[i] = kmer
	}
	return kmers[:]
}

// home returns a k-mer's owner and its first slot there.
func (c *kmerCount) home(kmer uint64) (owner, slot int) {
	return c.locate(kmer * 0x9e3779b97f4a7c15 >> 32)
}

func (c *kmerCount) owner(kmer uint64) int {
	owner, _ := c.home(kmer)
	return owner
}

func (c *kmerCount) add(kmer uint64, n int64) {
	_, i := c.home(kmer)
	for c.slots[i].key != kmer+1 && c.slots[i].key != 0 {
		i = (i + 1) & (len(c.slots) - 1)
	}
	c.slots[i] = kmerSlot{kmer + 1, c.slots[i].count + n}
}

func (c *kmerCount) addOwn(kmers []uint64, n int64) {
	for _, kmer := range kmers {
		if c.owner(kmer) == c.me {
			c.add(kmer, n)
		}
	}
}

// check takes both ranks' k-mers out again, which must leave every count at zero.
func (c *kmerCount) check(steps int) error {
	for rank := range 2 {
		reads := c.input(rank)
		for range steps * stepReads {
			c.addOwn(c.nextRead(&reads), -1)
		}
	}
	for i, slot := range c.slots {
		if slot.count != 0 {
			return wrongAt(i)
		}
	}
	return nil
}
