//go:build ucx && cgo && linux

package ucx

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"

	"github.com/gorun-hpc/mpi/btl"
)

var le = binary.LittleEndian

const (
	macSize   = 16
	nonceSize = 16
)

// An address is a seal, a nonce, and the UCP worker's address. The seal is a MAC of the rest and
// of the owner's id: it keeps other jobs' addresses, and damaged ones, from UCX, which trusts them.
type address []byte

func mac(secret *[32]byte, purpose string, id btl.PeerID, data []byte) [macSize]byte {
	h := hmac.New(sha256.New, secret[:])
	h.Write(le.AppendUint32([]byte(purpose), uint32(id)))
	h.Write(data)
	return [macSize]byte(h.Sum(nil))
}

func newAddress(secret *[32]byte, owner btl.PeerID, ucp []byte) address {
	rest := make([]byte, nonceSize)
	rand.Read(rest)
	rest = append(rest, ucp...)
	seal := mac(secret, "ucx seal 2", owner, rest)
	return append(seal[:], rest...)
}

func (a address) complete() bool { return len(a) > macSize+nonceSize }
func (a address) ucp() []byte    { return a[macSize+nonceSize:] }

func (a address) sealedBy(secret *[32]byte, owner btl.PeerID) bool {
	if !a.complete() {
		return false
	}
	seal := mac(secret, "ucx seal 2", owner, a[macSize:])
	return hmac.Equal(seal[:], a[:macSize])
}

// token returns what a sender's batches to this address must carry. The nonce makes it useless anywhere else.
func (a address) token(secret *[32]byte, sender btl.PeerID) uint64 {
	sum := mac(secret, "ucx pass 2", sender, a[macSize:][:nonceSize])
	return le.Uint64(sum[:])
}
