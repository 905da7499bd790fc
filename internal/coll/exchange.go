package coll

import (
	"encoding/binary"
	"errors"
)

// Exchange returns every member's blob, whatever their sizes, in rank order. It allocates for each member and
// ignores hosts, so it is only for an application that asks for all those values. The library uses a Table.
func Exchange(c *Call, mine []byte) [][]byte {
	n := c.Size()
	// Bruck's algorithm: held[i] is the blob of the member i places after this one.
	held := [][]byte{mine}
	for len(held) < n && c.OK() {
		var out, in []byte
		count := min(len(held), n-len(held))
		for _, blob := range held[:count] {
			out = append(binary.AppendUvarint(out, uint64(len(blob))), blob...)
		}
		c.sendWhole((c.Rank-len(held)+n)%n, c.bind(out))
		c.ReceiveInto((c.Rank+len(held))%n, func(size int) []byte {
			in = make([]byte, size)
			return in
		})
		c.Wait()
		for ; count > 0 && c.OK(); count-- {
			size, width := binary.Uvarint(in)
			if width <= 0 || size > uint64(len(in)-width) {
				c.Fail(errors.New("malformed message of values"))
				break
			}
			held, in = append(held, in[width:][:size:size]), in[width:][size:]
		}
	}
	if !c.OK() {
		return nil
	}
	return append(held[n-c.Rank:], held[:n-c.Rank]...)
}
