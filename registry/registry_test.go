package registry

import (
	"fmt"
	"iter"
	"slices"
	"testing"
	"time"

	"github.com/evalbroker/evalbroker/protocol"
)

func join(r *Registry, peer, name string, now time.Duration) *Worker {
	init := protocol.Init{Description: name}
	return r.Join(peer, init, NewProfile(init), now)
}

func peers(workers iter.Seq[*Worker]) (list string) {
	for w := range workers {
		list += w.Peer
	}
	return list
}

func TestTheLongestSilentComesFirst(t *testing.T) {
	var r Registry
	a, b, c := join(&r, "a", "", 1), join(&r, "b", "", 2), join(&r, "c", "", 3)
	r.Hear(a, 4)
	expect(t, "silent since 2", r.SilentSince(2), nil)
	expect(t, "heard since 3", peers(r.HeardSince(3)), "ac")
	for _, want := range []*Worker{b, c} {
		expect(t, "silent since 4", r.SilentSince(4).Peer, want.Peer)
		r.Remove(want, &Departure{})
	}
	expect(t, "silent among the rest", r.SilentSince(4), nil)
	expect(t, "the connected", peers(r.HeardSince(0)), "a")
}

func TestNames(t *testing.T) {
	var r Registry
	nameless := join(&r, "\x00k", "", 0)
	expect(t, "a made-up name", nameless.Name, "unnamed-006b")
	expect(t, "anonymous", []bool{nameless.Anonymous(), join(&r, "1", "z", 0).Anonymous()}, []bool{true, false})
	join(&r, "2", "x", 0)
	second := join(&r, "3", "x", 0)
	r.Join("4", protocol.Init{Instance: "i", Name: "y", Description: "ignored"}, nil, 0)
	expect(t, "from x", peers(r.From("x")), "2341")
	for w := range r.From("x") {
		expect(t, "the first from x", w.Peer, "2")
		break
	}
	r.Remove(second, nil)
	expect(t, "the namesakes", peers(slices.Values(r.Named("x"))), "2")
}

func TestTheDepartedAreRememberedUntilTheyReturn(t *testing.T) {
	var r Registry
	departed := func() string { return fmt.Sprint(r.Departed()) }
	r.Remove(join(&r, "1", "a", 0), &Departure{Reason: "silent"})
	r.Remove(join(&r, "2", "b", 0), &Departure{Left: true})
	r.Remove(join(&r, "3", "c", 0), nil)
	expect(t, "died and left", departed(), "1 1")
	expect(t, "the reason", r.Named("a")[0].Departure.Reason, "silent")
	join(&r, "4", "b", 0)
	expect(t, "after a return", departed(), "1 0")
	expect(t, "the listed", peers(r.From("")), "14")

	for i := range keptDepartures {
		r.Remove(join(&r, fmt.Sprint("p", i), "", 0), &Departure{Left: true})
	}
	expect(t, "past the bound", departed(), fmt.Sprint(0, keptDepartures))
	expect(t, "the oldest", r.Named("a"), nil)
}
