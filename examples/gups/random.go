package main

// The benchmark's random numbers are the powers of x over GF(2), modulo x^64 + x^2 + x + 1.

// next multiplies by x.
func next(value uint64) uint64 { return value<<1 ^ value>>63*0b111 }

// nth returns x^n, so that a rank can start in the middle of the sequence.
func nth(n int) uint64 {
	power := uint64(1)
	for square := next(1); n > 0; n, square = n>>1, multiply(square, square) {
		if n&1 == 1 {
			power = multiply(power, square)
		}
	}
	return power
}

func multiply(a, b uint64) (product uint64) {
	for ; b != 0; a, b = next(a), b>>1 {
		product ^= a * (b & 1)
	}
	return product
}
