package reports

import (
	"github.com/tidwall/btree"
)

// A reportList is reports in the order of their creation.
type reportList struct {
	btree.Map[uint64, *report]
	bytes int64
}

func (r *report) size() int64 {
	size := len(r.JobID) + len(r.Message)
	if r.Callback != nil {
		size += len(r.Callback.Body)
	}
	return int64(size)
}

func (l *reportList) add(r *report) {
	l.Set(r.key, r)
	l.bytes += r.size()
}

func (l *reportList) remove(r *report) {
	l.Delete(r.key)
	l.bytes -= r.size()
}

// lines has the newest report about each job ID. The others are linked from that one.
type lines map[string]*report

func (newest lines) join(r *report) {
	if r.JobID == "" {
		return
	}
	r.older = newest[r.JobID]
	if r.older != nil {
		r.older.newer = r
	}
	newest[r.JobID] = r
}

func (newest lines) leave(r *report) {
	if r.older != nil {
		r.older.newer = r.newer
	}
	switch {
	case r.newer != nil:
		r.newer.older = r.older
	case r.older != nil:
		newest[r.JobID] = r.older
	default:
		delete(newest, r.JobID)
	}
	r.older, r.newer = nil, nil
}
