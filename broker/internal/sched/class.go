package sched

import (
	"math/big"
	"math/bits"
	"slices"
	"strings"

	"github.com/evalbroker/evalbroker/broker/internal/codec"
	"github.com/evalbroker/evalbroker/protocol"
)

// A class is the part of a job that is matched with profiles: its headers, what it
// avoids, and a lower bound of its needs.
type class struct {
	key            string
	headers, avoid []string
	needs          []need

	group  *group
	queues map[*Queue]struct{}
	users  int // its queues, and those that prefer it
}

// matching holds the classes, the pools, and the groups that connect them.
type matching struct {
	classes  map[string]*class
	groups   map[string]*group // by their pools
	links    int
	pools    []*Pool
	byHeader map[string]map[*Pool]struct{}
	spareIDs []int // of pools that have gone

	poolsAdded int
}

func newMatching() matching {
	return matching{classes: map[string]*class{}, groups: map[string]*group{}, byHeader: map[string]map[*Pool]struct{}{}}
}

// roughly lowers each need to just above a power of two, so that 9 GiB and 16 GiB both
// become "more than 8 GiB". Jobs that each state their own memory then share a few classes.
func roughly(needs []need) []need {
	rough := slices.Clone(needs)
	for i, n := range rough {
		rough[i].amount = 1
		if whole := uint64((n.amount - 1) / protocol.One); whole > 0 {
			rough[i].amount += protocol.One << (bits.Len64(whole) - 1)
		}
	}
	return rough
}

// openClass finds or makes a class. Each call needs a closeClass.
func (s *Scheduler) openClass(headers, avoid []string, needs []need) *class {
	var w codec.Writer
	w.List(headers)
	w.List(avoid)
	writeNeeds(&w, needs)
	key := w.Finish()
	c := s.classes[key]
	if c == nil {
		c = &class{key: key, headers: headers, avoid: avoid, needs: needs, queues: map[*Queue]struct{}{}}
		s.classes[key] = c
		c.group = s.groupOf(s.poolsFor(c))
		c.group.classes[c] = struct{}{}
	}
	c.users++
	return c
}

func writeNeeds(w *codec.Writer, needs []need) {
	for _, n := range needs {
		w.Text(n.resource)
		w.Int(int64(n.amount))
	}
}

func (s *Scheduler) closeClass(c *class) {
	if c.users--; c.users == 0 {
		delete(s.classes, c.key)
		delete(c.group.classes, c)
		s.freeIfEmpty(c.group)
	}
}

func (c *class) matches(p *Pool) bool {
	return p.couldHold(c.needs) && p.Profile.Mismatch(c.headers, c.avoid) == ""
}

// poolsFor returns the pools that match a class. It tries only those with the class's
// rarest header, so a job for one host costs the same in a fleet of any size.
func (s *Scheduler) poolsFor(c *class) (pools []*Pool) {
	var rarest map[*Pool]struct{}
	for _, header := range c.headers {
		if strings.HasPrefix(header, "hwgroup=") || strings.HasPrefix(header, "threads=") {
			continue // a profile can meet these without having the same text
		}
		having := s.byHeader[header]
		if having == nil {
			return nil
		}
		if rarest == nil || len(having) < len(rarest) {
			rarest = having
		}
	}
	if rarest == nil {
		pools = slices.Clone(s.pools)
	}
	for p := range rarest {
		pools = append(pools, p)
	}
	return slices.DeleteFunc(pools, func(p *Pool) bool { return !c.matches(p) })
}

// A poolSet has one bit for each pool's ID.
type poolSet struct{ bits big.Int }

func (set *poolSet) add(p *Pool)      { set.bits.SetBit(&set.bits, p.id, 1) }
func (set *poolSet) remove(p *Pool)   { set.bits.SetBit(&set.bits, p.id, 0) }
func (set *poolSet) has(p *Pool) bool { return set.bits.Bit(p.id) == 1 }
func (set *poolSet) key() string      { return string(set.bits.Bytes()) }
