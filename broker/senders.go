package broker

import (
	"sync"

	"github.com/evalbroker/evalbroker/broker/internal/core"
	"github.com/evalbroker/evalbroker/broker/internal/report"
)

// senders deliver the core's reports, and tell it through the inbox what became of them.
type senders struct {
	frontend  *report.Sender // nil with no notifier.address
	callbacks *report.Callbacks
	probed    func(up bool)
}

func newSenders(l *loop) *senders {
	listener := report.Listener{
		Log:    l.log,
		Done:   func(r report.Result) { l.inbox.post(func() { l.core.Reported(r.Seq, r.Parked, r.Reason) }) },
		Failed: func(seq uint64, reason string) { l.inbox.post(func() { l.core.ReportFailed(seq, reason) }) },
	}
	s := &senders{
		callbacks: report.NewCallbacks(l.cfg.Notifier, listener),
		probed:    func(up bool) { l.inbox.post(func() { l.core.Probed(up) }) },
	}
	if l.cfg.Notifier.Address != "" {
		s.frontend = report.New(l.cfg.Notifier, listener)
	}
	return s
}

func (s *senders) send(out *core.Output) {
	for _, c := range out.Callbacks {
		s.callbacks.Send(c.Name, report.Report(c.Report))
	}
	if s.frontend == nil {
		return
	}
	for _, r := range out.Reports {
		s.frontend.Send(report.Report(r))
	}
	if out.Probe {
		s.frontend.Probe(s.probed)
	}
}

func (s *senders) close() {
	var closing sync.WaitGroup
	if s.frontend != nil {
		closing.Go(s.frontend.Close)
	}
	s.callbacks.Close()
	closing.Wait()
}
