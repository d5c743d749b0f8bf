package sim

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/evalbroker/evalbroker/protocol"
)

const storeAddress = "store"

// A fileStore is the broker's. Its files outlast a crash, and its references do not.
type fileStore struct {
	*world
	stored     map[string]bool
	references map[string]int
}

func (f *fileStore) Keep(sum string) bool {
	f.references[sum]++
	return f.stored[sum]
}

func (f *fileStore) Release(sum string) {
	f.require(f.references[sum] > 0, "the file %s is released more often than it was kept", sum)
	if f.references[sum]--; f.references[sum] == 0 {
		delete(f.references, sum)
	}
}

func (f *fileStore) Has(sum string) bool                    { return f.stored[sum] }
func (*fileStore) Listed() bool                             { return true }
func (*fileStore) Refused(string) string                    { return "" }
func (*fileStore) Refusal() string                          { return "" }
func (*fileStore) ForClient(_, _ string) protocol.FileStore { return protocol.FileStore{} }
func (*fileStore) ForWorker(string) protocol.FileStore      { return protocol.FileStore{} }

func (*fileStore) Transfer(bool, string) protocol.Transfer {
	return protocol.Transfer{Address: storeAddress, Pin: "pin"}
}

func (f *fileStore) upload(sum string) {
	f.host.post(f.host.life, func() {
		f.stored[sum] = true
		f.host.core.FileStored(sum)
	})
}

// sweep deletes the files that have no reference.
func (f *fileStore) sweep() {
	f.host.post(f.host.life, func() {
		for _, r := range f.ledger.live {
			for _, in := range f.ledger.inputs(r) {
				f.require(!r.accepted || !f.stored[in.Output.Sum] || f.references[in.Output.Sum] > 0, "the store lets the output of %s go while %s needs it", in.ID, r.id)
			}
		}
		maps.DeleteFunc(f.stored, func(sum string, _ bool) bool { return f.references[sum] == 0 })
	})
}

func (f *fileStore) checkReferences() {
	for _, r := range f.ledger.live {
		for _, file := range r.options.Files {
			f.require(f.references[file.Sum] > 0 && (f.stored[file.Sum] || !r.accepted), "the store does not keep a file of %s", r.id)
		}
	}
}

// drawFiles asks for what only some workers can do.
func (cl *clients) drawFiles(o *protocol.Options) {
	if cl.leaning(onFiles, 0.04) {
		sum := fmt.Sprintf("e%063x", pick(cl.world, 0, cl.next()))
		o.Files = []protocol.File{{Name: "in", Sum: sum}}
		if cl.chance(0.9) {
			cl.files.upload(sum)
		}
	}
	if cl.chance(0.3) && cl.leaning(onFiles, 0.1) {
		o.Limits.Memory = 64 << 20
	}
	o.KeepOutput = cl.chance(0.5) && cl.leaning(onFiles, 0.1)
}

func (m *machine) drawFeatures() {
	if m.patient() {
		both := []string{protocol.FeatureFiles, protocol.FeatureLimits}
		m.identity.Features = pick(m.world, both, both, both, both[:1], nil)
		if m.chance(0.9) {
			m.identity.Features = slices.Concat(m.identity.Features, []string{protocol.FeatureAhead})
		}
	}
}

func (m *machine) takesFiles() bool {
	return slices.Contains(m.identity.Features, protocol.FeatureFiles)
}

// hasFeatures says whether a worker can do what a job's options need.
func hasFeatures(r *run, worker protocol.Init) bool {
	o := &r.options
	return (len(o.Files) == 0 && !o.KeepOutput || slices.Contains(worker.Features, protocol.FeatureFiles)) &&
		(o.Limits == protocol.Limits{} || slices.Contains(worker.Features, protocol.FeatureLimits))
}

func (l *ledger) checkSetting(e *execution) {
	o := &e.run.options
	l.require(slices.Equal(e.Setting.Files, o.Files) && e.Setting.Limits == o.Limits && e.Setting.KeepOutput == o.KeepOutput, "%s is sent without its files or its limits", e.ID)
	l.sawIf(len(e.Setting.Files) > 0, "job with files")
	l.sawIf(e.Setting.Limits.Memory > 0, "job with limits")
}

// handOver uploads the outputs that the broker asks for. A worker that is leaving goes when none is left.
func (n *nativeWorker) handOver(sums []string) {
	if len(sums) == 0 && n.leaving && len(n.attempts) == 0 {
		n.bye()
	}
	for _, sum := range sums {
		n.after(n.between(ms, time.Second), func() {
			switch {
			case n.process != n:
			case slices.Contains(n.outputs, sum):
				n.saw("output handed over")
				n.files.upload(sum)
			default:
				n.discard(sum)
			}
		})
	}
}

// hearOutputs follows which outputs the broker has been told that a worker holds.
func (c *conn) hearOutputs(m protocol.Message) {
	switch m := m.(type) {
	case protocol.Have:
		c.holds = append(c.holds, m.Sums...)
	case protocol.Done:
		c.holds = append(c.holds, m.Output.Sum)
	case protocol.Lack:
		c.forget(m.Sums)
	}
}

func (c *conn) forget(sums []string) {
	c.holds = slices.DeleteFunc(c.holds, func(sum string) bool { return slices.Contains(sums, sum) })
}

// checkHandedOver requires that a worker is let go only when each input that it holds for
// a live job is in the file store, or on a worker that stays.
func (l *ledger) checkHandedOver(c *conn) {
	for _, r := range l.live {
		for _, in := range l.inputs(r) {
			sum := in.Output.Sum
			if !r.accepted || !slices.Contains(c.holds, sum) {
				continue
			}
			safe := l.files.stored[sum] && l.files.references[sum] > 0
			for _, other := range l.host.conns {
				safe = safe || other != c && slices.Contains(other.holds, sum) && len(other.capacities) > 0 && !other.capacityAt(l.wall()).Leaving
			}
			l.require(safe, "%s may leave with the only copy of the output of %s, which %s needs", c.machine.name, in.ID, r.id)
			l.saw("worker that leaves after handing an input over")
		}
	}
}
