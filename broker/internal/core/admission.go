package core

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/evalbroker/evalbroker/protocol"
)

// longestList bounds the headers that a reject repeats, since limits.send_queue rejects
// are kept for a client that does not read.
const longestList = 1 << 10

var errNoWorker = fmt.Errorf("no capable worker: %w", ErrConflict)

// checkRoom says why the broker takes no new job now, or none of this size.
func (c *Core) checkRoom(eval protocol.Eval) error {
	if c.control.frozen {
		return refuse(ErrUnavailable, "The broker is frozen.")
	}
	if err := c.storeTrouble(); err != nil {
		return err
	}
	if err := c.checkTexts(eval.ID, eval.Headers); err != nil {
		return err
	}
	limits, size := c.cfg.Limits, int64(len(eval.ID))
	for _, list := range [][]string{eval.Headers, eval.Payload} {
		for _, frame := range list {
			size += int64(len(frame))
		}
	}
	switch {
	case size > limits.MessageBytes:
		return refuse(ErrLimit, "The job has more than %d bytes (limits.message_bytes).", limits.MessageBytes)
	case len(eval.Headers)+len(eval.Payload) > limits.Frames:
		return refuse(ErrLimit, "The job has more than %d frames (limits.frames).", limits.Frames)
	case c.queued.Len() >= limits.QueuedJobs:
		return refuse(ErrLimit, "The queue is full at %d jobs (limits.queued_jobs).", limits.QueuedJobs)
	case c.queuedBytes+size > limits.QueuedBytes:
		return refuse(ErrLimit, "The queue is full at %d bytes (limits.queued_bytes).", limits.QueuedBytes)
	}
	return c.checkReportRoom()
}

// checkTexts holds the ID or name, and the headers, of a job or worker to their limits.
func (c *Core) checkTexts(name string, headers []string) error {
	if len(headers) > c.cfg.Limits.Headers {
		return refuse(ErrLimit, "There are more than %d headers (limits.headers).", c.cfg.Limits.Headers)
	}
	return cmp.Or(c.checkLengths(name), c.checkLengths(headers...))
}

func (c *Core) checkLengths(texts ...string) error {
	for _, text := range texts {
		if len(text) > c.cfg.Limits.IDBytes {
			return refuse(ErrLimit, "%s is longer than %d bytes (limits.id_bytes).", quote(text), c.cfg.Limits.IDBytes)
		}
	}
	return nil
}

// checkKind opens a kind, and says why the broker takes no job of it.
func (c *Core) checkKind(k *kind) error {
	if k.queue == nil {
		if err := c.openWithinLimits(k); err != nil {
			return err
		}
	}
	if t := k.queue.Tenant(); t.MaxQueued > 0 && t.Queued >= t.MaxQueued {
		return refuse(ErrLimit, "The tenant %s has %d jobs queued (max_queued in scheduling.tenants).", quote(t.Name), t.Queued)
	}
	if k.Reservation != "" {
		return c.checkReserved(k)
	}
	if !k.queue.Feasible() {
		return refuse(errNoWorker, "%s", c.whyInfeasible(k))
	}
	return nil
}

func (c *Core) openWithinLimits(k *kind) error {
	limits := c.cfg.Limits
	full := limits.Matches > 0 && c.sched.Matches() >= limits.Matches
	if demands, tenants := c.sched.Size(); demands >= limits.Classes || tenants >= limits.Tenants || full {
		c.sweepKindsBut(k)
	}
	hadDemands, hadTenants := c.sched.Size()
	hadMatches := c.sched.Matches()
	c.openKind(k)
	switch demands, tenants := c.sched.Size(); {
	case demands > max(hadDemands, limits.Classes):
		c.sweepKinds()
		return refuse(ErrLimit, "Live jobs have %d different requirements already (limits.classes).", limits.Classes)
	case tenants > max(hadTenants, limits.Tenants):
		c.sweepKinds()
		return refuse(ErrLimit, "%d tenants have live jobs already (limits.tenants).", limits.Tenants)
	case limits.Matches > 0 && c.sched.Matches() > max(hadMatches, limits.Matches):
		c.sweepKinds()
		return refuse(ErrLimit, "The requirements of live jobs match too many different sets of workers (limits.matches).")
	}
	return nil
}

// whyInfeasible names the resource that no matching worker has enough of, or
// else the headers, in the words of the ReCodEx broker.
func (c *Core) whyInfeasible(k *kind) string {
	if why := c.whyTooLarge(k); why != "" {
		return why
	}
	var text strings.Builder
	text.WriteString("No worker available for given headers: ")
	for _, list := range [][]string{k.headers, protocol.Options{Avoid: k.Avoid}.Headers()} {
		for _, header := range list {
			if text.Len() > longestList {
				return text.String() + "and more"
			}
			text.WriteString(header + "; ")
		}
	}
	return text.String()
}

// whyTooLarge is empty if no worker matches the headers, or the job needs nothing.
func (c *Core) whyTooLarge(k *kind) string {
	if len(k.Needs) == 0 {
		return ""
	}
	matched, met := false, map[string]bool{}
	for _, pool := range c.sched.Pools() {
		if pool.Profile.Mismatch(k.headers, k.Avoid) == "" {
			matched = true
			for _, r := range pool.Profile.Resources {
				met[r.Name] = met[r.Name] || r.Amount >= k.Needs[r.Name]
			}
		}
	}
	if !matched {
		return ""
	}
	var all []string
	for _, name := range slices.Sorted(maps.Keys(k.Needs)) {
		if need := k.Needs[name]; need > 0 && !met[name] {
			return fmt.Sprintf("No worker for these headers has enough %s: the job needs %v.", name, need)
		}
		all = append(all, fmt.Sprint(name, "=", k.Needs[name]))
	}
	return "No single worker for these headers has all that the job needs: " + cut(strings.Join(all, ", "), longestList) + "."
}
