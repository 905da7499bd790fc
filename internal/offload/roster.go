package offload

// A Roster tells a host's ranks where to find their worker. The zero Roster is that of a host without one.
type Roster struct {
	// Addresses has the address of each shard.
	Addresses [][]byte
	// ShardOf has the shard that serves each rank, by the rank's number on its host.
	ShardOf []int
}

// For returns the address of the shard that serves a local rank, or nil if there is none.
func (r Roster) For(localRank int) []byte {
	if uint(localRank) >= uint(len(r.ShardOf)) || uint(r.ShardOf[localRank]) >= uint(len(r.Addresses)) {
		return nil
	}
	return r.Addresses[r.ShardOf[localRank]]
}
