package datatype

import "fmt"

// An Op combines two elements. On arrays it works number by number.
type Op uint8

// The operations. The zero Op is none of them.
const (
	Sum Op = iota + 1
	Prod
	Min
	Max
	And
	Or
	Xor
	Replace
	NoOp
	opCount
)

var opNames = [opCount]string{"", "Sum", "Prod", "Min", "Max", "And", "Or", "Xor", "Replace", "NoOp"}

func (op Op) String() string {
	if op == 0 || op >= opCount {
		return fmt.Sprintf("Op(%d)", uint8(op))
	}
	return opNames[op]
}

// Defined reports whether op can combine scalars of kind k.
func (op Op) Defined(k Kind) bool {
	switch op {
	case Sum, Prod:
		return k.Integer() || k.isFloat() || k.isComplex()
	case Min, Max:
		return k.Integer() || k.isFloat()
	case And, Or, Xor:
		return k == Bool || k.Integer()
	case Replace, NoOp:
		return k < kindCount
	}
	return false
}

// Check returns an error unless op can combine elements of type t.
func (t *Type) Check(op Op) error {
	if !op.Defined(t.Kind) {
		return fmt.Errorf("operation %v is not defined for %s", op, t.Name)
	}
	return nil
}
