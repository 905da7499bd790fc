//go:build !race

#include "textflag.h"

#define ARGUMENTS \
	MOVQ dst_base+0(FP), DI; \
	MOVQ dst_len+8(FP), CX; \
	MOVQ left_base+24(FP), SI; \
	MOVQ right_base+48(FP), DX; \
	XORQ AX, AX

// REPEAT ends a loop that takes n bytes at a time, and the kernel with it.
#define REPEAT(n) \
	ADDQ $n, AX; \
	CMPQ AX, CX; \
	JB   block; \
	VZEROUPPER; \
	RET

// KERNEL defines a kernel whose step combines a left and a right register into the left.
// A step may use the right one, Y4 and Y5. Y6 has the top bit of each 64 set.
#define KERNEL(name, step, op) \
TEXT name(SB), NOSPLIT, $0-72; \
	ARGUMENTS; \
	VPCMPEQQ Y6, Y6, Y6; \
	VPSLLQ   $63, Y6, Y6; \
block: \
	VMOVDQU  (SI)(AX*1), Y0; \
	VMOVDQU  32(SI)(AX*1), Y1; \
	VMOVDQU  (DX)(AX*1), Y2; \
	VMOVDQU  32(DX)(AX*1), Y3; \
	step(op, Y0, Y2); \
	step(op, Y1, Y3); \
	VMOVDQU  Y0, (DI)(AX*1); \
	VMOVDQU  Y1, 32(DI)(AX*1); \
	REPEAT(64)

// Of two NaNs, arithmetic keeps that of its first source, which is l here.
#define PLAIN(op, l, r) op r, l, l

// AVX2 has no minimum or maximum of 64 bits, and compares them only as signed.
#define GREATER(l, r) VPCMPGTQ r, l, Y4
#define ABOVE(l, r) VPXOR Y6, l, Y4; VPXOR Y6, r, Y5; VPCMPGTQ Y5, Y4, Y4
#define LEAST(compare, l, r) compare(l, r); VBLENDVPD Y4, r, l, l
#define GREATEST(compare, l, r) compare(l, r); VBLENDVPD Y4, l, r, l

// A minimum or maximum gives its second source for two zeros, so both orders are merged
// to settle the sign. Where the operands are unordered, their sum supplies the NaN.
#define EXTREME(op, merge, compare, add, l, r) \
	op r, l, Y4; op l, r, Y5; merge Y5, Y4, Y4; \
	compare $3, r, l, Y5; add r, l, l; VBLENDVPS Y5, l, Y4, l
#define LEAST32(op, l, r) EXTREME(op, VORPS, VCMPPS, VADDPS, l, r)
#define LEAST64(op, l, r) EXTREME(op, VORPD, VCMPPD, VADDPD, l, r)
#define GREATEST32(op, l, r) EXTREME(op, VANDPS, VCMPPS, VADDPS, l, r)
#define GREATEST64(op, l, r) EXTREME(op, VANDPD, VCMPPD, VADDPD, l, r)

// FLOAT16 defines a kernel that takes a step on float32. The 0 of VCVTPS2PH rounds to nearest even.
#define FLOAT16(name, step, op) \
TEXT name(SB), NOSPLIT, $0-72; \
	ARGUMENTS; \
block: \
	VCVTPH2PS (SI)(AX*1), Y0; \
	VCVTPH2PS 16(SI)(AX*1), Y1; \
	VCVTPH2PS (DX)(AX*1), Y2; \
	VCVTPH2PS 16(DX)(AX*1), Y3; \
	step(op, Y0, Y2); \
	step(op, Y1, Y3); \
	VCVTPS2PH $0, Y0, (DI)(AX*1); \
	VCVTPS2PH $0, Y1, 16(DI)(AX*1); \
	REPEAT(32)

// BFLOAT16 is FLOAT16 for the upper halves of float32. It takes the even and the odd numbers apart, which needs no
// shuffle. In each 32 bits, Y6 has 0xffff0000, Y7 has 0x7fff and Y8 has 1.
#define BFLOAT16(name, step, op, round) \
TEXT name(SB), NOSPLIT, $0-72; \
	ARGUMENTS; \
	VPCMPEQD Y8, Y8, Y8; \
	VPSLLD   $16, Y8, Y6; \
	VPSRLD   $17, Y8, Y7; \
	VPSRLD   $31, Y8, Y8; \
block: \
	VMOVDQU  (SI)(AX*1), Y1; \
	VMOVDQU  (DX)(AX*1), Y3; \
	VPSLLD   $16, Y1, Y0; \
	VPSLLD   $16, Y3, Y2; \
	VPAND    Y6, Y1, Y1; \
	VPAND    Y6, Y3, Y3; \
	step(op, Y0, Y2); \
	step(op, Y1, Y3); \
	round(Y0); \
	round(Y1); \
	VPSRLD   $16, Y0, Y0; \
	VPBLENDW $0xaa, Y1, Y0, Y0; \
	VMOVDQU  Y0, (DI)(AX*1); \
	REPEAT(32)

// NEAREST rounds as NarrowBFloat16 does. A NaN needs no care here: its lower half is zero, so nothing carries.
#define NEAREST(x) VPSRLD $16, x, Y4; VPAND Y8, Y4, Y4; VPADDD Y7, x, x; VPADDD Y4, x, x
#define EXACT(x)

KERNEL(·sum8, PLAIN, VPADDB)
KERNEL(·sum16, PLAIN, VPADDW)
KERNEL(·sum32, PLAIN, VPADDD)
KERNEL(·sum64, PLAIN, VPADDQ)
KERNEL(·product16, PLAIN, VPMULLW)
KERNEL(·product32, PLAIN, VPMULLD)
KERNEL(·andBits, PLAIN, VPAND)
KERNEL(·orBits, PLAIN, VPOR)
KERNEL(·xorBits, PLAIN, VPXOR)
KERNEL(·leastInt8, PLAIN, VPMINSB)
KERNEL(·leastInt16, PLAIN, VPMINSW)
KERNEL(·leastInt32, PLAIN, VPMINSD)
KERNEL(·leastInt64, LEAST, GREATER)
KERNEL(·leastUint8, PLAIN, VPMINUB)
KERNEL(·leastUint16, PLAIN, VPMINUW)
KERNEL(·leastUint32, PLAIN, VPMINUD)
KERNEL(·leastUint64, LEAST, ABOVE)
KERNEL(·greatestInt8, PLAIN, VPMAXSB)
KERNEL(·greatestInt16, PLAIN, VPMAXSW)
KERNEL(·greatestInt32, PLAIN, VPMAXSD)
KERNEL(·greatestInt64, GREATEST, GREATER)
KERNEL(·greatestUint8, PLAIN, VPMAXUB)
KERNEL(·greatestUint16, PLAIN, VPMAXUW)
KERNEL(·greatestUint32, PLAIN, VPMAXUD)
KERNEL(·greatestUint64, GREATEST, ABOVE)
KERNEL(·sumFloat32, PLAIN, VADDPS)
KERNEL(·productFloat32, PLAIN, VMULPS)
KERNEL(·leastFloat32, LEAST32, VMINPS)
KERNEL(·greatestFloat32, GREATEST32, VMAXPS)
KERNEL(·sumFloat64, PLAIN, VADDPD)
KERNEL(·productFloat64, PLAIN, VMULPD)
KERNEL(·leastFloat64, LEAST64, VMINPD)
KERNEL(·greatestFloat64, GREATEST64, VMAXPD)
FLOAT16(·sumFloat16, PLAIN, VADDPS)
FLOAT16(·productFloat16, PLAIN, VMULPS)
FLOAT16(·leastFloat16, LEAST32, VMINPS)
FLOAT16(·greatestFloat16, GREATEST32, VMAXPS)
BFLOAT16(·sumBFloat16, PLAIN, VADDPS, NEAREST)
BFLOAT16(·productBFloat16, PLAIN, VMULPS, NEAREST)
BFLOAT16(·leastBFloat16, LEAST32, VMINPS, EXACT)
BFLOAT16(·greatestBFloat16, GREATEST32, VMAXPS, EXACT)
