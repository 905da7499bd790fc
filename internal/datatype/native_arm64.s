//go:build !race

#include "go_asm.h"
#include "textflag.h"

// AHEAD is how many updates lie between a word's prefetch and its update: about as many as a core can have under way.
#define AHEAD 32

// PREFETCH fetches the word of the place at R7, and moves R7 on.
#define PREFETCH \
	MOVD (R7), R8; \
	MADD R6, R0, R8, R8; \
	PRFM (R8), PSTL1KEEP; \
	ADD  R4, R7

// NEXT leaves the next update's address in R8 and its operand in R9.
#define NEXT(near) \
	CMP  $AHEAD, R3; \
	BLE  near; \
	PREFETCH; \
near: \
	MOVD (R1), R8; \
	MADD R6, R0, R8, R8; \
	MOVD (R2), R9; \
	ADD  R4, R1; \
	ADD  R5, R2

#define REPEAT(start) \
	SUBS $1, R3; \
	BGT  start; \
	B    done

// The updates are not ordered among themselves, except on one word. Barriers order all of them against the caller's
// other accesses, as Go's atomics are.
//
// func scatterNative(op nativeOp, mem, places, operands *byte, n, placeStride, operandStride, scale int)
TEXT ·scatterNative(SB), NOSPLIT, $0-64
	MOVD mem+8(FP), R0
	MOVD places+16(FP), R1
	MOVD operands+24(FP), R2
	MOVD n+32(FP), R3
	MOVD placeStride+40(FP), R4
	MOVD operandStride+48(FP), R5
	MOVD scale+56(FP), R6
	MOVD R1, R7
	MOVD $AHEAD, R9
	CMP  R9, R3
	CSEL LT, R3, R9, R9

lead:
	PREFETCH
	SUBS $1, R9
	BGT  lead

	DMB  $0xb
	MOVD op+0(FP), R9
	CMP  $const_nativeAdd, R9
	BEQ  add
	CMP  $const_nativeXor, R9
	BEQ  xor
	CMP  $const_nativeOr, R9
	BEQ  or
	CMP  $const_nativeAnd, R9
	BEQ  and

float:
	NEXT(floatNear)
	FMOVD R9, F1
	MOVD  (R8), R10

again:
	MOVD  R10, R11
	FMOVD R10, F0
	FADDD F1, F0
	FMOVD F0, R9
	CASD  R10, (R8), R9
	CMP   R10, R11
	BNE   again
	REPEAT(float)

add:
	NEXT(addNear)
	LDADDD R9, (R8), R10
	REPEAT(add)

xor:
	NEXT(xorNear)
	LDEORD R9, (R8), R10
	REPEAT(xor)

or:
	NEXT(orNear)
	LDORD R9, (R8), R10
	REPEAT(or)

and:
	NEXT(andNear)
	MVN    R9, R9
	LDCLRD R9, (R8), R10
	REPEAT(and)

done:
	DMB $0xb
	RET
