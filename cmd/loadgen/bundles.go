//go:build linux

package main

import "github.com/evalbroker/evalbroker/protocol"

// bundles is a connection's part in bundling. Sending and receiving may be on two goroutines,
// and neither touches the other's field.
type bundles struct {
	outgoing *protocol.Bundle // nil while messages go one by one
	incoming [][]string
}

// startBundling follows a greeting that has offered bundles, once that is answered.
func (z *zmtp) startBundling() { z.outgoing = new(protocol.Bundle) }

func (z *zmtp) send(frames ...string) {
	if z.outgoing != nil && z.outgoing.Add(frames) {
		return
	}
	z.sendBundle()
	if z.outgoing == nil || !z.outgoing.Add(frames) {
		z.sendPlain(frames)
	}
}

func (z *zmtp) sendBundle() {
	if z.outgoing != nil && !z.outgoing.Empty() {
		z.sendPlain(z.outgoing.Frames())
		z.outgoing.Reset()
	}
}

func (z *zmtp) flush() error {
	z.sendBundle()
	return z.link.flush()
}

func (z *zmtp) receive() ([]string, error) {
	for len(z.incoming) == 0 {
		message, err := z.receivePlain()
		if err != nil || !protocol.IsBundle(message) {
			return message, err
		}
		if err := protocol.Unbundle(message, func(m []string) { z.incoming = append(z.incoming, m) }); err != nil {
			return nil, err
		}
	}
	message := z.incoming[0]
	z.incoming = z.incoming[1:]
	return message, nil
}

// hasInput says whether receive has something to start on without waiting.
func (z *zmtp) hasInput() bool { return len(z.incoming) > 0 || z.r.Buffered() > 0 }
