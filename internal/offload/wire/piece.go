package wire

// PieceContext is the pml context that carries tagged messages' data between workers. No communicator has this id.
const PieceContext = 3

// MailboxContext returns the pml context in which a mailbox's messages are matched.
func MailboxContext(mailbox uint64) uint64 { return 1<<63 | mailbox }

// PieceSize is the size of the pml messages or parts into which bulk data is cut, so that a worker can pass it on
// piece by piece.
const PieceSize = 1 << 20

// Pieces returns the number of pieces in size bytes.
func Pieces(size int) int { return int((uint(size) + PieceSize - 1) / PieceSize) }

// Piece returns the bounds of the i-th piece of size bytes.
func Piece(i, size int) (start, end int) {
	start = i * PieceSize
	return start, start + min(PieceSize, size-start)
}
