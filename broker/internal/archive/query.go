package archive

import (
	"slices"
	"strings"

	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/broker/internal/core/specs"
	"github.com/evalbroker/evalbroker/broker/internal/sched"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
)

// A Query picks runs and orders them. Since is inclusive and Until is not.
type Query struct {
	api.Filter
	// AllRuns includes the runs that a later one has replaced. Otherwise a query gives the latest
	// run of each ID, and a query for a batch gives its members.
	AllRuns    bool
	ByOutcome  bool // ordered by the time of the outcome, and not by arrival
	Descending bool
	Whole      bool // with progress, and with payloads and results of any size
}

// A Cursor is the place of a run in an order. The zero value is both the start and the end.
type Cursor struct {
	Finished int64 // in microseconds since 1970; only a query by outcome reads it
	Seq      uint64
}

// Cursor returns the place from which a list goes on after the run.
func (r *Run) Cursor() Cursor { return Cursor{r.Outcome.Finished.UnixMicro(), r.Seq} }

// conditions are joined by AND.
type conditions struct {
	sql  []string
	args []any
}

func (c conditions) and(sql string, args ...any) conditions {
	return conditions{append(slices.Clip(c.sql), sql), append(slices.Clip(c.args), args...)}
}

func (c conditions) with(more conditions) conditions {
	return conditions{slices.Concat(c.sql, more.sql), slices.Concat(c.args, more.args)}
}

func (c conditions) where() string {
	if len(c.sql) == 0 {
		return ""
	}
	return " WHERE " + strings.Join(c.sql, " AND ")
}

// A plan is how a query is read: along one index, whose rows SQL and then [Query.meets] sift.
type plan struct {
	Query
	from    string
	indexed conditions // that the index answers
	sifted  conditions
	few     bool // its rows come from a look-up and are sorted, so it is read without windows
}

func (q Query) plan() plan {
	p := plan{Query: q}
	start, _, starred := strings.Cut(q.ID, "*")
	switch {
	case q.ID != "" && !starred:
		p.from, p.few, p.indexed = "INDEXED BY evalbroker_runs_id", true, p.indexed.and("id = ?", idKey(q.ID))
	case q.After != "":
		p.from, p.few = "NOT INDEXED", true
	case q.ByOutcome:
		p.from = "INDEXED BY evalbroker_runs_finished"
	default:
		p.from = "NOT INDEXED"
	}
	if q.After != "" {
		p.indexed = p.indexed.and("seq IN (SELECT seq FROM evalbroker_ties WHERE earlier = ?)", idKey(q.After))
	}
	if q.Batch != "" {
		p.narrow("batch", []byte(shortName(q.Batch)))
	}
	switch q.State {
	case "":
	case protocol.Succeeded:
		p.sifted = p.sifted.and("failure IS NULL")
	case protocol.Failed:
		p.narrow("failure", int64(records.Failed))
	default:
		p.narrow("failure", int64(records.Cancelled))
	}
	if q.Tenant != "" {
		p.narrow("tenant", []byte(shortName(q.Tenant)))
	}
	if q.Class != "" {
		p.sifted = p.sifted.and("class = ?", []byte(q.Class))
	}
	if start = start[:min(len(start), keyPrefix)]; starred && start != "" {
		p.sifted = p.sifted.and("substr(id, 1, ?) = ?", len(start), []byte(start))
	}
	if !q.ByOutcome {
		p.sifted = p.sifted.with(q.period())
	}
	switch {
	case q.AllRuns:
	case q.Batch != "":
		p.sifted = p.sifted.and(isMemberSQL)
	default:
		p.sifted = p.sifted.and(isLatestSQL)
	}
	p.from = " FROM evalbroker_runs AS r " + p.from
	return p
}

// These say whether no later run has replaced the run r, and whether none has in its batch. They
// are written as values so that PostgreSQL makes no join of them.
const (
	laterSQL    = `(SELECT 1 FROM evalbroker_runs AS later INDEXED BY evalbroker_runs_id WHERE later.id = r.id AND later.seq > r.seq`
	isLatestSQL = laterSQL + ` ORDER BY later.id, later.seq LIMIT 1) IS NULL`
	isMemberSQL = laterSQL + ` AND coalesce(later.batch = r.batch, FALSE) ORDER BY later.id, later.seq LIMIT 1) IS NULL`
)

// narrow adds a condition on a column that has indexes. The first such one chooses the index.
func (p *plan) narrow(column string, value any) {
	if len(p.indexed.sql) > 0 {
		p.sifted = p.sifted.and("coalesce("+column+" = ?, FALSE)", value) // in a form that suggests no other index
		return
	}
	p.indexed, p.from = p.indexed.and(column+" = ?", value), "INDEXED BY evalbroker_runs_"+column
	if p.ByOutcome {
		p.from += "_finished"
	}
}

func (q *Query) period() (c conditions) {
	if !q.Since.IsZero() {
		c = c.and("finished >= ?", q.Since.UnixMicro())
	}
	if !q.Until.IsZero() {
		c = c.and("finished < ?", q.Until.UnixMicro())
	}
	return c
}

// impossible says whether the query asks for a state that is no outcome.
func (q *Query) impossible() bool {
	return !slices.Contains([]protocol.State{"", protocol.Succeeded, protocol.Failed, protocol.Cancelled}, q.State)
}

// settledBySQL says whether [Query.meets] is true of every row that the plan's SQL gives.
func (q *Query) settledBySQL() bool {
	start, rest, _ := strings.Cut(q.ID, "*")
	return rest == "" && len(start) <= keyPrefix && q.Worker == "" && len(q.Headers) == 0 && !q.asksEnding()
}

func (q *Query) asksEnding() bool { return q.ExitCode != nil || q.Signal != 0 || q.EndedBy != "" }

// meets checks the parts of the filter that have no column.
func (q *Query) meets(r *Run) bool {
	switch {
	case !sched.MatchPattern(q.ID, r.Request.ID()),
		q.Worker != "" && !slices.ContainsFunc(r.Outcome.Attempts, func(a records.Attempt) bool { return a.Worker == q.Worker }),
		len(q.Headers) > 0 && !specs.ContainsAll(r.Request.Headers(nil), q.Headers):
		return false
	case !q.asksEnding():
		return true
	case len(r.Outcome.Attempts) == 0:
		return false
	}
	last := r.Outcome.Last()
	usage := last.Usage()
	return (q.ExitCode == nil || usage.Measured && usage.Signal == 0 && usage.ExitCode == *q.ExitCode) &&
		(q.Signal == 0 || usage.Signal == q.Signal) &&
		(q.EndedBy == "" || last.EndedBy() == q.EndedBy)
}
