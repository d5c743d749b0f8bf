package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
)

// batchOperations is a part of [TestHTTPEveryOperation].
func (h *httpRig) batchOperations() {
	h.do("POST pause", "", 200)
	h.do("POST jobs/bulk", `{"id": "b/0", "batch": "a/b", "index": 0, "payload": ["exit 3"]}
		{"id": "b/1", "batch": "a/b", "after": ["b/0"], "payload": ["true"]}`, 200, `"accepted":2`)
	h.do("POST jobs/priority", `{"filter": {"batch": "a/b"}, "priority": 2}`, 200, `{"count":2}`)
	h.do("POST jobs/cancel", `{"ids": ["b/0"], "dry_run": true}`, 200, `{"count":1,"also_failed":1,"dry_run":true}`)
	h.do("GET jobs/b%2F1/outcome?timeout=1ms", "", 202, `"state":"queued"`)
	h.do("POST resume", "", 200)
	h.do("GET jobs/b%2F1/outcome", "", 200, `"state":"failed"`)

	h.do("GET batches", "", 200, `"name":"a/b"`)
	h.do("GET batches/a%2Fb", "", 200, `"total":2`, `"failed":2`)
	h.do("GET batches/-/summary?name=a/b", "", 200, `"message":"exit status 3","jobs":1,"examples":["b/0"]`, `"running_times":{"jobs":1`)
	h.do("GET batches/-/graph?name=a/b", "", 200, `{"id":"b/1","state":"failed","after":["b/0"]}],"cut":false`)
	h.do("GET batches/-/graph?name=a/b&limit=1", "", 200, `"cut":true`)
	h.do("GET job-count?batch=a/b&exit_code=3", "", 200, `{"count":1}`)
	h.do("GET results?batch=a/b&format=csv", "", 200, "id,index,state,")
	h.do("GET demand", "", 200, `"jobs":0`)
	h.do("POST reports/discard", `{"dry_run": true}`, 200, `"count":0`)
}

func TestHTTPSubmitsInBulk(t *testing.T) {
	t.Parallel()
	b := StartBroker(t, "")
	b.StartWorker("w")
	h := newHTTPRig(t, b)

	for body, cause := range map[string]string{
		"":                                      "no jobs",
		"{}\n\n" + `{"timout": "1s"}`:           "line 3",
		"{}\n" + `{"id": ""}`:                   "line 2",
		"{}\n" + `{"timeout": "soon"}`:          "line 2",
		`[{"id": "a"}, {"id": "b"}]`:            "line 1",
		"{}\n" + `{"headers": ["meta.eb.x=1"]}`: "line 2",
	} {
		h.do("POST jobs/bulk", body, 400, cause)
	}
	h.do("POST jobs/bulk", `{"after_any": ["a"]}`+"\n"+`{"id": "a"}`, 400, "line 2: line 1 comes after", "move this line above it")
	h.do("GET job-count", "", 200, `{"count":0}`)

	lines := "\ufeff" + `{"payload": ["echo $((6 * 7))"], "timeout": "1m", "retries": 1}` + "\r\n\r\n" +
		`{"id": "cobol", "headers": ["env=cobol"]}` + "\r\n" + `{"payload": ["true"]}`
	verdicts := fromJSON[api.Verdicts](t, h.do("POST jobs/bulk", lines, 200, `"accepted":2`, `{"id":"cobol","status":409,"error":"No worker`))
	if verdicts.Jobs[0].ID == verdicts.Jobs[2].ID {
		t.Errorf("two jobs got one ID: %+v", verdicts)
	}
	job, err := b.API().Outcome(Context(t), verdicts.Jobs[0].ID)
	if must(t, err); job.State != protocol.Succeeded || job.Result != "42\n" {
		t.Errorf("the outcome is %+v", job)
	}
	h.do("POST jobs", `{"payload": ["true"]}`, 201, `"id":"job-`)
	h.do("GET jobs/none/outcome", "", 404)
	h.do("GET jobs/none/outcome?timeout=5", "", 400, "30s")
}

func TestBatchesAreListedInPages(t *testing.T) {
	t.Parallel()
	b := StartBroker(t, "")
	b.StartWorker("w")
	h := newHTTPRig(t, b)
	h.do("POST pause", "", 200)
	for i := range 7 {
		name := fmt.Sprint("b", i)
		submitInBulk(t, b, inBatch(name, 0, "true"), inBatch(name, 1, "true"))
	}
	h.do("POST jobs/cancel", `{"filter": {"id": "*/0"}}`, 200, `{"count":7}`)
	h.do("POST jobs/cancel", `{"ids": ["b1/1", "b2/1", "b5/1", "b6/1"]}`, 200, `{"count":4}`)
	for limit := 1; limit <= 8; limit++ {
		var names []string
		for page, first := (api.BatchPage{}), true; first || page.Next != ""; first = false {
			page = fromJSON[api.BatchPage](t, h.do(fmt.Sprintf("GET batches?limit=%d&cursor=%s", limit, page.Next), "", 200))
			for _, batch := range page.Batches {
				names = append(names, batch.Name)
			}
		}
		if want := []string{"b4", "b3", "b0", "b6", "b5", "b2", "b1"}; !slices.Equal(names, want) {
			t.Errorf("pages of %d list %q, want %q", limit, names, want)
		}
	}
}

func TestUnmetDemandIsPublished(t *testing.T) {
	t.Parallel()
	b := StartBroker(t, "")
	h := newHTTPRig(t, b)
	const wait = "meta.eb.wait_for_worker=1h"
	jobs := []api.Submission{inBatch("gpu", 0, "true", wait, "env=cuda"), inBatch("gpu", 1, "true", wait, "env=cuda")}
	for i := range 30 {
		jobs = append(jobs, inBatch("rare", i, "true", wait, fmt.Sprint("env=", i)))
	}
	submitInBulk(t, b, jobs...)
	demand, err := b.API().Demand(Context(t))
	if must(t, err); demand.Jobs != 32 || len(demand.Groups) != 31 || demand.Groups[0].Jobs != 2 {
		t.Errorf("the demand is %+v", demand)
	}
	metrics := h.do("GET /metrics", "", 200, "\nevalbroker_unmet_jobs 32\n", `evalbroker_unmet_class_jobs{class="env=cuda"} 2`)
	if series := strings.Count(string(metrics), "\nevalbroker_unmet_class_jobs{"); series != 20 {
		t.Errorf("the metric has %d series, want 20", series)
	}
	b.StartWorker("w", "--header", "env=cuda")
	awaitBatchEnd(t, b, "gpu")
	h.do("GET /metrics", "", 200, "\nevalbroker_unmet_jobs 30\n")
}
