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

// AppendTo appends the memory of each row to all.
func (r Rows) AppendTo(all [][]byte) [][]byte {
	for _, row := range r.headers {
		all = append(all, unsafe.Slice(unsafe.SliceData(row), len(row)*r.elemSize))
	}
	return all
}
