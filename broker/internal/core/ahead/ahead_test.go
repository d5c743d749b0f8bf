package ahead

import "testing"

func TestLargerJobsMakeShorterLines(t *testing.T) {
	const slots = 2
	for bytes, want := range map[int]int{700: 256, 4 << 10: 256, 8 << 10: 128, 16 << 10: 64, 16<<10 + 1: 0} {
		got := 0
		for got < slots*mostPerSlot && fits(bytes, got, slots) {
			got++
		}
		if got != want {
			t.Errorf("a line holds %d jobs of %d bytes, want %d", got, bytes, want)
		}
	}
}
