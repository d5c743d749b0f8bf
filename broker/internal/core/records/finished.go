package records

// A Finished is a run with its outcome, in the form in which the core and the archive exchange it.
type Finished struct {
	Seq      uint64 // the run's key, which is its place in the order of arrival
	Request  Request
	Status   string // for [DecodeStatus]
	Progress string // its last steps, each a time and a list; empty if a restart has lost them

	// These follow from the request and the status, and are here to be indexed.
	Class, Tenant, Batch string
	Priority             int
}

// Counts are a number of runs for each [State].
type Counts [Cancelled + 1]int

// Encoded returns the status in its stored form.
func (s *Status) Encoded() string {
	_, value := new(Encoder).Encode(s)
	return value
}

// WithoutPayload returns the same request with an empty payload.
func (q Request) WithoutPayload() Request {
	r, _, _, _ := q.open()
	r.SkipList()
	r.SkipList()
	before := q[:len(q)-len(r.Rest())]
	r.SkipList()
	return before + "\x00" + Request(r.Rest())
}
