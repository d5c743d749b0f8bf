package history

// A ring is the recent entries, in the order in which they came into memory.
type ring struct {
	ends  entry // joins the newest to the oldest
	count int
	bytes int64
}

func (e *entry) isRecent() bool { return e.older != nil }

func (r *ring) init() { r.ends.older, r.ends.newer = &r.ends, &r.ends }

func (r *ring) oldest() *entry { return r.ends.newer }

func (r *ring) add(e *entry) {
	e.older, e.newer = r.ends.older, &r.ends
	e.older.newer, r.ends.older = e, e
	r.count, r.bytes = r.count+1, r.bytes+e.bytes
}

func (r *ring) remove(e *entry) {
	if e.isRecent() {
		e.older.newer, e.newer.older = e.newer, e.older
		e.older, e.newer = nil, nil
		r.count, r.bytes = r.count-1, r.bytes-e.bytes
	}
}
