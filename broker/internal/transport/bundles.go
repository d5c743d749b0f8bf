package transport

import (
	"slices"

	"github.com/evalbroker/evalbroker/config"
	"github.com/evalbroker/evalbroker/protocol"
)

// bundleOffers are the frames of a greeting by which a peer says that it reads bundles.
var bundleOffers = [2]string{Clients: protocol.FeatureBundles, Workers: "feature=" + protocol.FeatureBundles}

// bundleOffer returns a side's offer, or "" if the limits leave no room for a whole bundle.
func bundleOffer(side Side, limits config.Limits) string {
	if min(limits.FrameBytes, limits.MessageBytes) < 2*protocol.BundleBytes || limits.Frames < 2 {
		return ""
	}
	return bundleOffers[side]
}

// A bundler gathers the small messages for one peer until the next flush. A bundle is no larger
// than largeMessage, so limits.send_queue bounds the bytes that wait as it does without bundles.
type bundler struct {
	to     *socket
	id     string
	bundle protocol.Bundle
	tagged []receipt
	listed bool // in its socket's open bundlers
}

// add takes a message, unless that is too large. Then all that came before it is in the socket's outbox.
func (b *bundler) add(frames []string, r receipt) bool {
	if !b.bundle.Add(frames) {
		if b.seal(); !b.bundle.Add(frames) {
			return false
		}
	}
	if r.tag != 0 {
		b.tagged = append(b.tagged, r)
	}
	if !b.listed {
		b.listed, b.to.bundlers = true, append(b.to.bundlers, b)
	}
	return true
}

// seal moves the bundle to the socket's outbox.
func (b *bundler) seal() {
	if b.bundle.Empty() {
		return
	}
	out := &b.to.out
	for _, r := range b.tagged {
		r.offset = len(out.batch)
		out.tagged = append(out.tagged, r)
	}
	out.add(b.id, b.bundle.Frames()...)
	b.bundle.Reset()
	b.tagged = slices.Delete(b.tagged, 0, len(b.tagged))
}

func (s *socket) sealBundles() {
	for _, b := range s.bundlers {
		b.seal()
		b.listed = false
	}
	s.bundlers = slices.Delete(s.bundlers, 0, len(s.bundlers))
}

// unbundle hands on the messages of a bundle. A broken one follows its whole messages as it is,
// to be counted as malformed.
func unbundle(peer string, bundle []string, mostFrames int, handle func(peer string, frames []string, tooLarge string)) {
	err := protocol.Unbundle(bundle, func(frames []string) {
		if len(frames) > mostFrames {
			handle(peer, frames[:mostFrames], "limits.frames")
		} else {
			handle(peer, frames, "")
		}
	})
	if err != nil {
		handle(peer, bundle, "")
	}
}
