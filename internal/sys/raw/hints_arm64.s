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

// func PrefetchScattered(mem, entries []byte, stride int)
TEXT ·PrefetchScattered(SB), NOSPLIT, $0-56
	MOVD mem_base+0(FP), R0
	MOVD entries_base+24(FP), R1
	MOVD entries_len+32(FP), R2
	MOVD stride+48(FP), R3
	B    test

entry:
	MOVD (R1), R4
	ADD  R0, R4
	PRFM (R4), PSTL1KEEP
	ADD  R3, R1

test:
	SUBS R3, R2
	BGE  entry
	RET
