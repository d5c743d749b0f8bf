package transport

import (
	"slices"
	"strings"
	"testing"

	zmq "github.com/pebbe/zmq4"

	"github.com/evalbroker/evalbroker/protocol"
)

func (r *rig) greetClient(hello ...string) (peer, string) {
	p := r.connect(zmq.DEALER, r.Endpoints().Clients)
	p.send(append(protocol.Hello{}.Frames(), hello...)...)
	return p, r.next(Clients).peer
}

func bundleOf(messages ...[]string) []string {
	var b protocol.Bundle
	for _, m := range messages {
		b.Add(m)
	}
	return b.Frames()
}

func TestOnlyAPeerThatAsksGetsBundlesAndOrderIsKept(t *testing.T) {
	r := open(t, freePorts())
	large := strings.Repeat("x", protocol.BundleBytes)
	send := func(to string) {
		for _, frame := range []string{"a", "b", large, "c"} {
			r.Send(Clients, to, 0, frame)
		}
		r.Flush(nil)
	}
	bundling, name := r.greetClient(protocol.FeatureBundles)
	send(name)
	same(t, bundling.receive(), bundleOf([]string{"a"}, []string{"b"})...)
	same(t, bundling.receive(), large)
	same(t, bundling.receive(), bundleOf([]string{"c"})...)

	released, name := r.greetClient()
	send(name)
	same(t, released.receive(), "a")
}

func TestSmallLimitsTurnBundlesOff(t *testing.T) {
	cfg := freePorts()
	cfg.Limits.FrameBytes = protocol.BundleBytes
	r := open(t, cfg)
	p, name := r.greetClient(protocol.FeatureBundles)
	r.Send(Clients, name, 0, "a")
	r.Flush(nil)
	same(t, p.receive(), "a")
}

func TestTheMessagesOfABundleKeepToTheLimits(t *testing.T) {
	cfg := freePorts()
	cfg.Limits.Frames = 3
	r := open(t, cfg)
	p := r.connect(zmq.DEALER, r.Endpoints().Clients)
	bundle := bundleOf([]string{"a", "b"}, []string{"1", "2", "3", "4"})
	bundle[1] += "\x01"
	p.send(bundle...)
	same(t, r.next(Clients).frames, "a", "b")
	cut := r.next(Clients)
	same(t, append(cut.frames, cut.tooLarge), "1", "2", "3", "limits.frames")
	same(t, r.next(Clients).frames, bundle...)
}

func TestEachJobInABundleThatCannotBeSentIsTold(t *testing.T) {
	cfg := freePorts()
	cfg.Limits.SendQueue = 2
	r := open(t, cfg)
	w := dial(t, r.Endpoints().Workers).greet("DEALER", "") // It never reads.
	w.frame(1, "init")
	w.frame(0, "feature=bundles")
	name := r.next(Workers).peer
	var tags []uint64
	r.until("a full send queue", func() bool {
		r.Send(Workers, name, 7, strings.Repeat("x", 4000))
		r.Send(Workers, name, 8, strings.Repeat("y", 4000))
		tags = r.undelivered()
		return len(tags) > 0
	})
	if !slices.Equal(tags, []uint64{7, 8}) {
		t.Errorf("undelivered are %v", tags)
	}
}
