package paging

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestShortlistAgreesWithSorting(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		all := random.Perm(random.IntN(100))
		s := NewShortlist(random.IntN(12), cmp.Compare[int])
		for _, n := range all {
			s.Add(n)
		}
		slices.Sort(all)
		if got, want := s.Sorted(), all[:min(len(all), s.limit)]; !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	}
}
