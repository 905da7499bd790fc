package mpi

// Blocks cuts buf into consecutive blocks with the given lengths, for [Gatherv], [Alltoallv] and their like. The blocks
// share buf's memory, and need not use all of it.
//
// If a count is negative, or the counts add up to more than buf holds, or lie on a device, Blocks returns nil. A
// collective refuses that, because it needs a block for each rank.
func Blocks[T any](buf []T, counts []int) [][]T {
	if checkOnHost("counts", counts) != nil {
		return nil
	}
	parts := make([][]T, len(counts))
	for i, count := range counts {
		if count < 0 || count > len(buf) {
			return nil
		}
		parts[i], buf = buf[:count:count], buf[count:]
	}
	return parts
}
