package reports

import "container/list"

// failing is the pending reports whose last try has failed. It is not stored, since each is
// tried again after a restart.
type failing struct {
	order    list.List // of failure, the latest last
	byReport map[*report]*list.Element
}

type failure struct {
	tries  int
	reason string
}

// Failed notes why a try to deliver a report has failed.
func (rs *Reports) Failed(key uint64, reason string) {
	r, known := rs.pending.Get(key)
	if !known || r.stage != sent {
		return
	}
	f := &rs.failing
	if f.byReport == nil {
		f.byReport = map[*report]*list.Element{}
	}
	tries := f.of(r).tries + 1
	f.forget(r)
	f.byReport[r] = f.order.PushBack(failure{tries, reason})
}

// LatestError says why a delivery last failed, or is empty if no pending report has failed.
func (rs *Reports) LatestError() string {
	if latest := rs.failing.order.Back(); latest != nil {
		return latest.Value.(failure).reason
	}
	return ""
}

func (f *failing) of(r *report) failure {
	if e := f.byReport[r]; e != nil {
		return e.Value.(failure)
	}
	return failure{}
}

func (f *failing) forget(r *report) {
	if e := f.byReport[r]; e != nil {
		f.order.Remove(e)
		delete(f.byReport, r)
	}
}
