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

// func PrefetchScattered(mem, entries []byte, n, stride, scale int)
TEXT ·PrefetchScattered(SB), NOSPLIT, $0-72
	MOVQ mem_base+0(FP), DX
	MOVQ entries_base+24(FP), BX
	MOVQ n+48(FP), CX
	MOVQ stride+56(FP), SI
	MOVQ scale+64(FP), DI

entry:
	MOVQ  (BX), AX
	IMULQ DI, AX
	ADDQ  DX, AX
	BYTE  $0x0f; BYTE $0x0d; BYTE $0x08 // PREFETCHW (AX)
	ADDQ  SI, BX
	DECQ  CX
	JG    entry
	RET
