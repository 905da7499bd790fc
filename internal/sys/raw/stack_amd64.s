//go:build !portable

#include "textflag.h"

// func onStack(p *byte) bool
TEXT ·onStack(SB), NOSPLIT, $0-9
	MOVQ  (TLS), CX
	MOVQ  p+0(FP), AX
	MOVQ  8(CX), DX
	SUBQ  0(CX), AX
	SUBQ  0(CX), DX
	CMPQ  AX, DX
	SETCS ret+8(FP)
	RET

// func Goroutine() uintptr
TEXT ·Goroutine(SB), NOSPLIT, $0-8
	MOVQ (TLS), AX
	MOVQ AX, ret+0(FP)
	RET
