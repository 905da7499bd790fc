//go:build !race

#include "go_asm.h"
#include "textflag.h"

// AHEAD is how many updates lie between a word's prefetch and its update: about as many as a core can have under way.
#define AHEAD 32

// PREFETCH fetches the word of the place at R10, and moves R10 on. The assembler does not know PREFETCHW (AX).
#define PREFETCH \
	MOVQ  (R10), AX; \
	IMULQ R11, AX; \
	ADDQ  DI, AX; \
	BYTE  $0x0f; BYTE $0x0d; BYTE $0x08; \
	ADDQ  R8, R10

// NEXT leaves the next update's address in DX and its operand in R12.
#define NEXT(near) \
	CMPQ  CX, $AHEAD; \
	JLE   near; \
	PREFETCH; \
near: \
	MOVQ  (SI), DX; \
	IMULQ R11, DX; \
	ADDQ  DI, DX; \
	MOVQ  (BX), R12; \
	ADDQ  R8, SI; \
	ADDQ  R9, BX

#define LOOP(start, near, INSTRUCTION) \
start: \
	NEXT(near); \
	LOCK; \
	INSTRUCTION R12, (DX); \
	DECQ CX; \
	JG   start; \
	RET

// func scatterNative(op nativeOp, mem, places, operands *byte, n, placeStride, operandStride, scale int)
TEXT ·scatterNative(SB), NOSPLIT, $0-64
	MOVQ mem+8(FP), DI
	MOVQ places+16(FP), SI
	MOVQ operands+24(FP), BX
	MOVQ n+32(FP), CX
	MOVQ placeStride+40(FP), R8
	MOVQ operandStride+48(FP), R9
	MOVQ scale+56(FP), R11
	MOVQ SI, R10
	MOVQ $AHEAD, DX
	CMPQ CX, DX
	CMOVQLT CX, DX

lead:
	PREFETCH
	DECQ DX
	JG   lead

	MOVQ op+0(FP), AX
	CMPQ AX, $const_nativeAdd
	JEQ  add
	CMPQ AX, $const_nativeXor
	JEQ  xor
	CMPQ AX, $const_nativeOr
	JEQ  or
	CMPQ AX, $const_nativeAnd
	JEQ  and

float:
	NEXT(floatNear)
	MOVQ R12, X1
	MOVQ (DX), AX

again:
	MOVQ  AX, X0
	ADDSD X1, X0
	MOVQ  X0, R12
	LOCK
	CMPXCHGQ R12, (DX)
	JNE   again
	DECQ  CX
	JG    float
	RET

	LOOP(add, addNear, ADDQ)
	LOOP(xor, xorNear, XORQ)
	LOOP(or, orNear, ORQ)
	LOOP(and, andNear, ANDQ)
