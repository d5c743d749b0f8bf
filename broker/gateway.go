package broker

import (
	"context"
	"io"

	"github.com/evalbroker/evalbroker/broker/internal/archive"
	"github.com/evalbroker/evalbroker/broker/internal/core"
	"github.com/evalbroker/evalbroker/broker/internal/core/refusal"
	"github.com/evalbroker/evalbroker/protocol"
)

var (
	errNotLeading = &refusal.Error{Kind: refusal.ErrUnavailable, Reason: "This broker does not lead: it is a standby, or is starting or stopping."}
	errCutShort   = &refusal.Error{Kind: refusal.ErrUnavailable, Reason: "This broker stopped leading, and a change may or may not have been stored."}
)

// A gateway takes the HTTP API's requests to the loop of the current term.
type gateway struct{ broker *Broker }

func (g gateway) leader() *loop {
	g.broker.binding.Lock()
	l := g.broker.loop.Load()
	g.broker.binding.Unlock()
	if l == nil || !l.leads() {
		return nil
	}
	select {
	case <-l.stopped:
		return nil
	default:
		return l
	}
}

func (g gateway) Leading() bool { return g.leader() != nil }

// ask runs work on the loop, and waits for the one answer that it gives then or later.
func (g gateway) ask(ctx context.Context, work func(c *core.Core, answer func(error))) error {
	l := g.leader()
	if l == nil {
		return errNotLeading
	}
	return l.ask(ctx, work)
}

func (l *loop) ask(ctx context.Context, work func(c *core.Core, answer func(error))) error {
	answers := make(chan error, 1)
	l.inbox.post(func() { work(l.core, func(err error) { answers <- err }) })
	select {
	case err := <-answers:
		return err
	case <-ctx.Done():
		return ctx.Err()
	case <-l.stopped:
	}
	select {
	case err := <-answers:
		return err
	default:
		return errCutShort
	}
}

// askAbout is ask for work that needs these jobs in memory.
func (g gateway) askAbout(ctx context.Context, ids []string, work func(c *core.Core, answer func(error))) error {
	return g.ask(ctx, func(c *core.Core, answer func(error)) {
		c.Recall(ids, func(err error) {
			if err != nil {
				answer(err)
			} else {
				work(c, answer)
			}
		})
	})
}

func (g gateway) View(ctx context.Context, read func(*core.Core), about ...string) error {
	return g.askAbout(ctx, about, func(c *core.Core, answer func(error)) {
		read(c)
		answer(nil)
	})
}

func (g gateway) Change(ctx context.Context, change func(*core.Core) error, about ...string) error {
	return g.askAbout(ctx, about, func(c *core.Core, answer func(error)) {
		if err := change(c); err != nil {
			answer(err)
		} else {
			c.AfterCommit(answer)
		}
	})
}

func (g gateway) Submit(ctx context.Context, by core.Caller, job protocol.Eval) error {
	l := g.leader()
	if l == nil {
		return errNotLeading
	}
	return l.ask(ctx, func(c *core.Core, answer func(error)) {
		l.intake.fromHTTP(job.Frames(), func() { c.For(by).Submit(job, answer) })
	})
}

func (g gateway) Backup(ctx context.Context, w io.Writer) error {
	l := g.leader()
	if l == nil {
		return errNotLeading
	}
	return l.files.backUp(ctx, l.store, historyItems(ctx, l.archiver.archive), w)
}

func (g gateway) Archive() (*archive.Archive, error) {
	l := g.leader()
	if l == nil {
		return nil, errNotLeading
	}
	return l.archiver.archive, nil
}

func (g gateway) Flush(ctx context.Context) error {
	l := g.leader()
	if l == nil {
		return errNotLeading
	}
	return l.archiver.flush(ctx)
}

func (g gateway) Snapshot(ctx context.Context, readLive func(*core.Core), readArchive func()) error {
	l := g.leader()
	if l == nil {
		return errNotLeading
	}
	return l.archiver.snapshot(ctx, readLive, readArchive)
}
