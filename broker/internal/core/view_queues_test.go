package core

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
		s := shortlist[int]{limit: random.IntN(12), compare: cmp.Compare[int]}
		for _, n := range all {
			s.add(n)
		}
		slices.Sort(all)
		if got, want := s.sorted(), all[:min(len(all), s.limit)]; !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	}
}
