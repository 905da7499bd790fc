#include "textflag.h"

// func Prefetch(b []byte)
TEXT ·Prefetch(SB), NOSPLIT, $0-24
	MOVD b_base+0(FP), R0
	MOVD b_len+8(FP), R1

line:
	PRFM (R0), PLDL1KEEP
	ADD  $64, R0
	SUBS $64, R1
	BGT  line
	RET

// func PrefetchForWrite(b []byte)
TEXT ·PrefetchForWrite(SB), NOSPLIT, $0-24
	MOVD b_base+0(FP), R0
	MOVD b_len+8(FP), R1

line:
	PRFM (R0), PSTL1KEEP
	ADD  $64, R0
	SUBS $64, R1
	BGT  line
	RET

// func Pause()
TEXT ·Pause(SB), NOSPLIT, $0-0
	YIELD
	RET

// func PrefetchScattered(mem, entries []byte, n, stride, scale int)
TEXT ·PrefetchScattered(SB), NOSPLIT, $0-72
	MOVD mem_base+0(FP), R0
	MOVD entries_base+24(FP), R1
	MOVD n+48(FP), R2
	MOVD stride+56(FP), R3
	MOVD scale+64(FP), R5

entry:
	MOVD (R1), R4
	MADD R5, R0, R4, R4
	PRFM (R4), PSTL1KEEP
	ADD  R3, R1
	SUBS $1, R2
	BGT  entry
	RET
