package raw

import "unsafe"

// Rows is a [][]T for code that is not generic. T must hold no pointers.
type Rows struct {
	// headers has the rows' lengths in elements.
	headers  [][]byte
	elemSize int
}

// RowsOf returns a view of rows, which it does not copy.
func RowsOf[T any](rows [][]T) Rows {
	return Rows{unsafe.Slice((*[]byte)(unsafe.Pointer(unsafe.SliceData(rows))), len(rows)), Size[T]()}
}

// Len returns the number of rows.
func (r Rows) Len() int { return len(r.headers) }

// At returns the memory of a row.
func (r Rows) At(i int) []byte {
	return unsafe.Slice(unsafe.SliceData(r.headers[i]), len(r.headers[i])*r.elemSize)
}
