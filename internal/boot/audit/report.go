// Package audit finds what a job has left undone when its ranks close the world: messages that nobody received, requests
// that nobody waited for, and collectives on which the members of a communicator disagree.
//
// It goes in rounds. In each, every rank makes a [Report], the reports are merged on their way to one [Judge], and every
// rank gets its [Verdict]. A correct program takes one round. Another follows while a message is in flight, and one to
// find the communicator on which ranks disagree. Neither a rank's report nor the verdict grows with the job.
package audit

import (
	"cmp"
	"slices"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/coll"
)

// A Report is what one or more ranks have left.
type Report struct {
	// Void says that a process has been lost, whose messages may never arrive, or that a rank's Close is cancelled. Either
	// explains whatever is left.
	Void bool
	// InFlight is the sum of pml.Layer.InFlight.
	InFlight             int
	Unreceived, Unwaited Tally
	Checksums            Checksums
	// Claims are for the communicators of the bucket that the last verdict has asked about.
	Claims map[Comm][]Claim
}

// Merge adds another report, of other ranks.
func (r *Report) Merge(other Report) {
	r.Void = r.Void || other.Void
	r.InFlight += other.InFlight
	r.Unreceived.merge(other.Unreceived)
	r.Unwaited.merge(other.Unwaited)
	for bucket, sum := range other.Checksums {
		r.Checksums.add(bucket, sum)
	}
	for comm, claims := range other.Claims {
		for _, claim := range claims {
			r.AddClaim(comm, claim)
		}
	}
}

// A Comm identifies a communicator in the job. The parts of one Split share an ID, but not their first member.
type Comm struct {
	ID    uint64
	First btl.PeerID
}

// Hash mixes a communicator's identity with two more words.
func (c Comm) Hash(a, b uint64) uint64 { return Mix(Mix(Mix(Mix(c.ID)+uint64(c.First))+a) + b) }

// Mix is the finaliser of SplitMix64.
func Mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// A Bucket is a class of communicators that share a checksum, so that a rank keeps little however many it has closed.
type Bucket uint8

// BucketOf returns that of the communicators with an id.
func BucketOf(id uint64) Bucket { return Bucket(Mix(id)) }

// Checksums has a sum for each bucket in use.
type Checksums map[Bucket]Checksum

// A Checksum is 0 over all ranks if the members of each communicator have made the same collective calls.
type Checksum struct {
	Sum uint64
	// Excused says that the application has had an error that may have left the members out of step.
	Excused bool
}

func (s *Checksums) add(bucket Bucket, more Checksum) {
	if *s == nil {
		*s = Checksums{}
	}
	sum := (*s)[bucket]
	(*s)[bucket] = Checksum{sum.Sum + more.Sum, sum.Excused || more.Excused}
}

// Add counts one member's record of a communicator. The first member takes away what the others add if they agree with it.
func (s *Checksums) Add(comm Comm, size int, r coll.Record) {
	if r.Calls == 0 || size == 1 {
		return
	}
	sum := comm.Hash(r.Calls, r.Digest)
	if r.Rank == 0 {
		sum *= -uint64(size - 1)
	}
	s.add(BucketOf(comm.ID), Checksum{Sum: sum})
}

// Excuse lets the members of the communicators with an id disagree.
func (s *Checksums) Excuse(id uint64) { s.add(BucketOf(id), Checksum{Excused: true}) }

// A Claim is one member's record of a communicator.
type Claim struct {
	coll.Record
	// Process is the member's rank in the world, and Name what it calls the communicator.
	Process btl.PeerID
	Name    string
}

// AddClaim keeps two claims that disagree, if there are such: those with the fewest calls, and then the lowest ranks.
func (r *Report) AddClaim(comm Comm, claim Claim) {
	if r.Claims == nil {
		r.Claims = map[Comm][]Claim{}
	}
	claims := slices.Concat(r.Claims[comm], []Claim{claim})
	slices.SortFunc(claims, func(a, b Claim) int { return cmp.Or(cmp.Compare(a.Calls, b.Calls), a.Rank-b.Rank) })
	kept := claims[:1]
	if i := slices.IndexFunc(claims, func(c Claim) bool { return !c.Agrees(claims[0].Record) }); i > 0 {
		kept = append(kept, claims[i])
	}
	r.Claims[comm] = kept
}
