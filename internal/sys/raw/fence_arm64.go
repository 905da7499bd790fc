package raw

// Fence keeps the caller's earlier loads and stores ahead of its later ones, as other processes see them.
// An atomic add would not do: on ARMv8.0 it is a load-acquire and a store-release, and other accesses can cross between the two.
func Fence()
