//go:build !race

#include "textflag.h"

// KERNEL defines a kernel whose step combines a left and a right register into the left.
// A step may use the right one and V8 to V12.
#define KERNEL(name, step, op) \
TEXT name(SB), NOSPLIT, $0-72; \
	MOVD   dst_base+0(FP), R0; \
	MOVD   dst_len+8(FP), R3; \
	MOVD   left_base+24(FP), R1; \
	MOVD   right_base+48(FP), R2; \
block: \
	VLD1.P 64(R1), [V0.B16, V1.B16, V2.B16, V3.B16]; \
	VLD1.P 64(R2), [V4.B16, V5.B16, V6.B16, V7.B16]; \
	step(op, 0, 4); \
	step(op, 1, 5); \
	step(op, 2, 6); \
	step(op, 3, 7); \
	VST1.P [V0.B16, V1.B16, V2.B16, V3.B16], 64(R0); \
	SUBS   $64, R3; \
	BGT    block; \
	RET

// The assembler lacks most of these instructions, so all are encoded here: Vd = Vn op Vm, on 128 bits.
#define NEON(op, d, n, m) WORD $((op) | (m)<<16 | (n)<<5 | (d))
#define OP_ADD 0x4e208400
#define OP_MUL 0x4e209c00
#define OP_AND 0x4e201c00
#define OP_ORR 0x4ea01c00
#define OP_EOR 0x6e201c00
#define OP_BIT 0x6ea01c00
#define OP_BIF 0x6ee01c00
#define OP_SMIN 0x4e206c00
#define OP_SMAX 0x4e206400
#define OP_UMIN 0x6e206c00
#define OP_UMAX 0x6e206400
#define OP_CMGT 0x4e203400
#define OP_CMHI 0x6e203400
#define OP_FADD 0x4e20d400
#define OP_FMUL 0x6e20dc00
#define OP_FMIN 0x4ea0f400
#define OP_FMAX 0x4e20f400
#define OP_FCMEQ 0x4e20e400

// These widen or narrow the lower four numbers of 16 bits, or with UPPER the other four.
#define OP_FCVTL 0x0e217800
#define OP_FCVTN 0x0e216800
#define OP_SHLL 0x2e613800
#define OP_RADDHN 0x2e604000
#define UPPER (1<<30)

// These have one operand, of numbers of 32 bits.
#define OP_SHL15 0x4f2f5400
#define OP_CMGE0 0x6ea08800

// These give an instruction its element size.
#define I16 (1<<22)
#define I32 (2<<22)
#define I64 (3<<22)
#define F64 (1<<22)

#define PLAIN(op, l, r) NEON(op, l, l, r)

// NEON has no minimum or maximum of 64 bits.
#define LEAST(compare, l, r) NEON(compare|I64, 8, l, r); NEON(OP_BIT, l, r, 8)
#define GREATEST(compare, l, r) NEON(compare|I64, 8, l, r); NEON(OP_BIF, l, r, 8)

// A NaN on the left first replaces the right operand, which would win if it were a signalling one.
#define FLOAT(op, l, r) NEON(OP_FCMEQ|(op)&F64, 8, l, l); NEON(OP_BIF, r, l, 8); NEON(op, l, l, r)

// WIDE leaves the results for numbers of 16 bits in V9 and V10, as float32.
#define WIDE(widen, op, l, r) \
	NEON(widen, 9, l, 0); NEON(widen|UPPER, 10, l, 0); \
	NEON(widen, 11, r, 0); NEON(widen|UPPER, 12, r, 0); \
	FLOAT(op, 9, 11); FLOAT(op, 10, 12)
#define FLOAT16(op, l, r) WIDE(OP_FCVTL, op, l, r); NEON(OP_FCVTN, l, 9, 0); NEON(OP_FCVTN|UPPER, l, 10, 0)
#define BFLOAT16(op, l, r) WIDE(OP_SHLL, op, l, r); NEAREST(0, l, 9); NEAREST(UPPER, l, 10)

// RADDHN rounds a tie up, so it adds -1 where the upper half is even. A NaN's lower half is zero, so nothing carries.
#define NEAREST(part, d, x) NEON(OP_SHL15, 8, x, 0); NEON(OP_CMGE0, 8, 8, 0); NEON(OP_RADDHN|part, d, x, 8)

KERNEL(·sum8, PLAIN, OP_ADD)
KERNEL(·sum16, PLAIN, OP_ADD|I16)
KERNEL(·sum32, PLAIN, OP_ADD|I32)
KERNEL(·sum64, PLAIN, OP_ADD|I64)
KERNEL(·product16, PLAIN, OP_MUL|I16)
KERNEL(·product32, PLAIN, OP_MUL|I32)
KERNEL(·andBits, PLAIN, OP_AND)
KERNEL(·orBits, PLAIN, OP_ORR)
KERNEL(·xorBits, PLAIN, OP_EOR)
KERNEL(·leastInt8, PLAIN, OP_SMIN)
KERNEL(·leastInt16, PLAIN, OP_SMIN|I16)
KERNEL(·leastInt32, PLAIN, OP_SMIN|I32)
KERNEL(·leastInt64, LEAST, OP_CMGT)
KERNEL(·leastUint8, PLAIN, OP_UMIN)
KERNEL(·leastUint16, PLAIN, OP_UMIN|I16)
KERNEL(·leastUint32, PLAIN, OP_UMIN|I32)
KERNEL(·leastUint64, LEAST, OP_CMHI)
KERNEL(·greatestInt8, PLAIN, OP_SMAX)
KERNEL(·greatestInt16, PLAIN, OP_SMAX|I16)
KERNEL(·greatestInt32, PLAIN, OP_SMAX|I32)
KERNEL(·greatestInt64, GREATEST, OP_CMGT)
KERNEL(·greatestUint8, PLAIN, OP_UMAX)
KERNEL(·greatestUint16, PLAIN, OP_UMAX|I16)
KERNEL(·greatestUint32, PLAIN, OP_UMAX|I32)
KERNEL(·greatestUint64, GREATEST, OP_CMHI)
KERNEL(·sumFloat32, FLOAT, OP_FADD)
KERNEL(·productFloat32, FLOAT, OP_FMUL)
KERNEL(·leastFloat32, FLOAT, OP_FMIN)
KERNEL(·greatestFloat32, FLOAT, OP_FMAX)
KERNEL(·sumFloat64, FLOAT, OP_FADD|F64)
KERNEL(·productFloat64, FLOAT, OP_FMUL|F64)
KERNEL(·leastFloat64, FLOAT, OP_FMIN|F64)
KERNEL(·greatestFloat64, FLOAT, OP_FMAX|F64)
KERNEL(·sumFloat16, FLOAT16, OP_FADD)
KERNEL(·productFloat16, FLOAT16, OP_FMUL)
KERNEL(·leastFloat16, FLOAT16, OP_FMIN)
KERNEL(·greatestFloat16, FLOAT16, OP_FMAX)
KERNEL(·sumBFloat16, BFLOAT16, OP_FADD)
KERNEL(·productBFloat16, BFLOAT16, OP_FMUL)
KERNEL(·leastBFloat16, BFLOAT16, OP_FMIN)
KERNEL(·greatestBFloat16, BFLOAT16, OP_FMAX)
