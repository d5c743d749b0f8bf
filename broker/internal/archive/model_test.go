package archive

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
)

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

// rarely returns one of the values at times, and mostly the zero value.
func rarely[T any](r *rand.Rand, from ...T) (none T) {
	if r.IntN(6) > 0 {
		return none
	}
	return pick(r, from...)
}

func randomJobs(r *rand.Rand, n int) (jobs []job) {
	for seq := 1; seq <= n; seq++ {
		jobs = append(jobs, job{
			seq: seq, ended: 1 + r.IntN(100), id: fmt.Sprint("j", r.IntN(n/3)), tenant: pick(r, "", "a", "b"), batch: pick(r, "", "x", "y"),
			class: pick(r, "", "env=c"), worker: pick(r, "v", "w"), state: pick(r, records.Succeeded, records.Failed, records.Cancelled),
			headers: pick(r, nil, []string{"meta.after=j1", "meta.eb.after_any=j1"}, []string{"meta.eb.after_any=j2", "meta.label=1"}),
			payload: rarely(r, strings.Repeat("p", 3000)), result: rarely(r, "ok", strings.Repeat("r", 3000)), progress: rarely(r, "steps"),
			usage: pick(r, protocol.Usage{}, protocol.Usage{Measured: true}, protocol.Usage{Measured: true, Signal: 9, Limit: "memory"}),
		})
	}
	return jobs
}

// agreesWithModel puts runs in any order, some twice, and compares every reading with a naive one.
func agreesWithModel(t *testing.T, a *Archive) {
	r := rand.New(rand.NewPCG(1, 2))
	jobs := randomJobs(r, 300)
	shuffled := slices.Concat(jobs, jobs[:100])
	r.Shuffle(len(shuffled), func(i, j int) { shuffled[i], shuffled[j] = shuffled[j], shuffled[i] })
	for chunk := range slices.Chunk(shuffled, 75) {
		put(t, a, chunk...)
	}
	for range 200 {
		expectList(t, a, jobs, Query{
			AllRuns: pick(r, true, false), ByOutcome: pick(r, true, false), Descending: pick(r, true, false), Whole: pick(r, true, false),
			Filter: api.Filter{
				State: rarely(r, protocol.Succeeded, protocol.Failed, protocol.Cancelled, protocol.Queued), ID: rarely(r, "j7", "j1*", "*2", "*"),
				Tenant: rarely(r, "a"), Class: rarely(r, "env=c"), Batch: rarely(r, "x"), Worker: rarely(r, "w"), After: rarely(r, "j1", "j2"),
				Headers: rarely(r, []string{"meta.label=1"}, []string{"meta.after=j1"}), Since: rarely(r, at(30)), Until: rarely(r, at(70)),
				ExitCode: rarely(r, new(0), nil), Signal: rarely(r, 9, 0), EndedBy: rarely(r, "memory", ""),
			},
		}, pick(r, 20, 1000))
	}
	runs, err := a.Runs(t.Context(), "j7", 100)
	must(t, err)
	want := naiveList(jobs, Query{Filter: api.Filter{ID: "j7"}, AllRuns: true, Descending: true})
	expect(t, "the runs of an ID", len(runs), len(want))
	latest, _ := find(t, a, "j7")
	expect(t, "its latest", latest.Finished, want[0].finished())
	expectBatches(t, a, jobs)
}

func expectBatches(t *testing.T, a *Archive, jobs []job) {
	var want []Batch
	for _, name := range []string{"x", "y"} {
		all := naiveList(jobs, Query{Filter: api.Filter{Batch: name}, AllRuns: true})
		b := Batch{Name: name, Tenant: all[0].tenant, FirstSeq: uint64(all[0].seq), Arrived: at(all[0].seq - 5)}
		b.Finished = at(slices.MaxFunc(all, func(a, b job) int { return a.ended - b.ended }).ended)
		for _, j := range naiveList(jobs, Query{Filter: api.Filter{Batch: name}}) {
			b.Counts[j.state]++
			b.Ran += time.Second
		}
		if slices.ContainsFunc(all, func(j job) bool { return j.tenant != b.Tenant }) {
			b.Tenant = SeveralTenants
		}
		want = append(want, b)
		share, err := a.Share(t.Context(), &b, "a")
		must(t, err)
		expect(t, "a tenant's share", share.Total(), len(naiveList(jobs, Query{Filter: api.Filter{Batch: name, Tenant: "a"}})))
	}
	slices.SortFunc(want, func(a, b Batch) int { return cmp.Compare(b.FirstSeq, a.FirstSeq) })
	first, err := a.Batches(t.Context(), 0, 1)
	must(t, err)
	rest, err := a.Batches(t.Context(), first[0].FirstSeq, 5)
	must(t, err)
	expect(t, "the batches", slices.Concat(first, rest), want)
}

func expectList(t *testing.T, a *Archive, jobs []job, q Query, limit int) {
	t.Helper()
	var got, want []uint64
	for _, j := range naiveList(jobs, q) {
		want = append(want, uint64(j.seq))
	}
	for cursor := (Cursor{}); ; {
		page, next, err := a.List(t.Context(), q, cursor, limit)
		must(t, err)
		for i := 0; q.Whole && i < len(page); i++ {
			expect(t, "a whole run", page[i].Finished, jobs[page[i].Seq-1].finished())
		}
		if len(page) > limit {
			t.Fatalf("a page has %d runs", len(page))
		}
		if got, cursor = append(got, seqsOf(page)...), next; next == (Cursor{}) {
			break
		}
	}
	expect(t, fmt.Sprintf("the list of %+v", q), got, want)
	n, err := a.Count(t.Context(), q)
	must(t, err)
	expect(t, fmt.Sprintf("the count of %+v", q), n, len(want))
}

func naiveList(jobs []job, q Query) (list []job) {
	latest := map[string]int{}
	for _, j := range jobs {
		if q.Batch == "" || j.batch == q.Batch {
			latest[j.name()] = j.seq
		}
	}
	for _, j := range jobs {
		if (q.AllRuns || latest[j.name()] == j.seq) && j.meets(q.Filter) {
			list = append(list, j)
		}
	}
	if q.ByOutcome {
		slices.SortStableFunc(list, func(a, b job) int { return cmp.Or(a.ended, a.seq) - cmp.Or(b.ended, b.seq) })
	}
	if q.Descending {
		slices.Reverse(list)
	}
	return list
}

func is[T comparable](wanted, own T) bool { return cmp.Or(wanted, own) == own }

func (j job) meets(f api.Filter) bool {
	named, _ := path.Match(cmp.Or(f.ID, "*"), j.name())
	ended := at(cmp.Or(j.ended, j.seq))
	return named && is(f.State, cmp.Or(j.state, records.Succeeded).Name()) &&
		is(f.Tenant, j.tenant) && is(f.Class, j.class) && is(f.Batch, j.batch) && is(f.Worker, j.worker) &&
		(f.After == "" || slices.Contains(j.headers, "meta.eb.after_any="+f.After)) &&
		(f.Headers == nil || slices.Contains(j.headers, f.Headers[0])) &&
		!ended.Before(f.Since) && (f.Until.IsZero() || ended.Before(f.Until)) &&
		(f.ExitCode == nil || j.usage == protocol.Usage{Measured: true}) && is(f.Signal, j.usage.Signal) && is(f.EndedBy, j.usage.Limit)
}
