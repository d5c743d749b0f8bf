package sched

import (
	"math"
	"slices"
	"strings"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/registry"
)

// A size is what a job needs or what a worker offers, as a few numbers that a tree can
// compare. A job whose size is not within a worker's does not fit there. One whose size
// is within it probably does, and is then checked in full.
type size [firstResourceAxis + resourceAxes]int64

const (
	trustAxis = iota
	isolationAxis
	firstResourceAxis

	resourceAxes = 4
)

var unlimited = size{math.MaxInt64, math.MaxInt64, math.MaxInt64, math.MaxInt64, math.MaxInt64, math.MaxInt64}

func (s *size) within(limit *size) bool {
	for i := range s {
		if s[i] > limit[i] {
			return false
		}
	}
	return true
}

func (s *size) lowerTo(other *size) {
	for i := range s {
		s[i] = min(s[i], other[i])
	}
}

// negated lets a tree find workers that are large enough, as it finds jobs that are
// small enough: the need is within the room if the negated room is within the negated need.
func (s *size) negated() (negated size) {
	for i := range s {
		negated[i] = -s[i]
	}
	return negated
}

// axes names the resources that have an axis of their own, which are the first ones
// seen. All later ones share the last axis, which holds the largest of their amounts.
type axes []string

func (a *axes) of(resource string) int {
	i := slices.Index(*a, resource)
	if i < 0 {
		i = len(*a)
		if i < resourceAxes-1 {
			*a = append(*a, strings.Clone(resource))
		}
	}
	return firstResourceAxis + i
}

// sizeOf measures amounts that are in the order of the pool's resources.
func (p *Pool) sizeOf(amounts []protocol.Amount) (s size) {
	for i, axis := range p.axes {
		s[axis] = max(s[axis], int64(amounts[i]))
	}
	return s
}

// A need is an amount, above zero, of one resource.
type need struct {
	resource string
	amount   protocol.Amount
}

func sortedNeeds(amounts map[string]protocol.Amount) (needs []need) {
	for resource, amount := range amounts {
		if amount > 0 {
			needs = append(needs, need{resource, amount})
		}
	}
	slices.SortFunc(needs, func(a, b need) int { return strings.Compare(a.resource, b.resource) })
	return needs
}

// timesOver says how many jobs with these needs fit in a room of the pool.
func (p *Pool) timesOver(needs []need, room registry.Room) int {
	times := room.Slots
	for _, n := range needs {
		i := slices.IndexFunc(p.Profile.Resources, func(r registry.Resource) bool { return r.Name == n.resource })
		if i < 0 {
			return 0
		}
		if p.Profile.Resources[i].Units { // a fraction takes a whole unit
			n.amount = (n.amount + protocol.One - 1) / protocol.One * protocol.One
		}
		times = min(times, int(room.Amounts[i]/n.amount))
	}
	return max(times, 0)
}

// couldHold says whether the needs fit on an empty worker of the pool.
func (p *Pool) couldHold(needs []need) bool { return p.timesOver(needs, p.capacity) > 0 }
