package main

import "math/rand/v2"

const edgesPerVertex = 16

// kronecker returns one of several parts of a random graph with Graph500's parameters.
// Each edge is seeded by its own number, so the graph is the same however many parts it has.
func kronecker(scale, part, parts int) source {
	return func(add func(from, to uint64) error) error {
		var random rand.PCG
		for edge := part; edge < edgesPerVertex<<scale; edge += parts {
			random.Seed(uint64(edge), uint64(edge)*0x9e3779b97f4a7c15)
			var from, to uint64
			// Each step picks a quarter of the adjacency matrix, with chances of 57, 19, 19 and 5%.
			for range scale {
				from, to = from<<1, to<<1
				switch p := random.Uint64() % 100; {
				case p >= 57+19+19:
					from, to = from|1, to|1
				case p >= 57+19:
					from |= 1
				case p >= 57:
					to |= 1
				}
			}
			if err := add(from, to); err != nil {
				return err
			}
		}
		return nil
	}
}
