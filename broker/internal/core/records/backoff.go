package records

import (
	"math/rand/v2"
	"time"
)

// longestBackoff bounds the doubling, unless a job's first back-off is longer.
const longestBackoff = time.Hour

// Backoff returns the rest after an attempt that brought a run to so many counted failures. Up to
// a quarter is added, so that jobs which failed together do not come back together.
func (a *Attempt) Backoff(first time.Duration, failures int, seq uint64) time.Duration {
	long := first
	for doubled := 1; doubled < failures && long < longestBackoff; doubled++ {
		long = min(2*long, longestBackoff)
	}
	jitter := rand.New(rand.NewPCG(uint64(a.Token), seq)).Float64() / 4
	return long + time.Duration(jitter*float64(long))
}
