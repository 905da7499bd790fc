//go:build !portable

#include "textflag.h"

// func onStack(p *byte) bool
TEXT ·onStack(SB), NOSPLIT, $0-9
	MOVD p+0(FP), R0
	LDP  (g), (R1, R2)
	SUB  R1, R0
	SUB  R1, R2
	CMP  R2, R0
	CSET LO, R0
	MOVB R0, ret+8(FP)
	RET

// func Goroutine() uintptr
TEXT ·Goroutine(SB), NOSPLIT, $0-8
	MOVD g, ret+0(FP)
	RET
