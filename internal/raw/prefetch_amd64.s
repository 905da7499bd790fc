#include "textflag.h"

// func PrefetchForWrite(p *byte)
TEXT ·PrefetchForWrite(SB), NOSPLIT, $0-8
	MOVQ p+0(FP), AX
	// PREFETCHW (AX), which the assembler does not know.
	BYTE $0x0f; BYTE $0x0d; BYTE $0x08
	RET
