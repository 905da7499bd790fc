#include "textflag.h"

// func Prefetch(b []byte)
TEXT ·Prefetch(SB), NOSPLIT, $0-24
	MOVQ b_base+0(FP), AX
	MOVQ b_len+8(FP), CX

line:
	PREFETCHT0 (AX)
	ADDQ       $64, AX
	SUBQ       $64, CX
	JG         line
	RET

// func PrefetchForWrite(b []byte)
TEXT ·PrefetchForWrite(SB), NOSPLIT, $0-24
	MOVQ b_base+0(FP), AX
	MOVQ b_len+8(FP), CX

line:
	// PREFETCHW (AX), which the assembler does not know.
	BYTE $0x0f; BYTE $0x0d; BYTE $0x08
	ADDQ $64, AX
	SUBQ $64, CX
	JG   line
	RET

// func Pause()
TEXT ·Pause(SB), NOSPLIT, $0-0
	PAUSE
	RET

// func PrefetchScattered(mem, entries []byte, stride int)
TEXT ·PrefetchScattered(SB), NOSPLIT, $0-56
	MOVQ mem_base+0(FP), DX
	MOVQ entries_base+24(FP), BX
	MOVQ entries_len+32(FP), CX
	MOVQ stride+48(FP), SI
	JMP  test

entry:
	MOVQ (BX), AX
	ADDQ DX, AX
	BYTE $0x0f; BYTE $0x0d; BYTE $0x08 // PREFETCHW (AX)
	ADDQ SI, BX

test:
	SUBQ SI, CX
	JGE  entry
	RET
