package admin

import (
	"testing"
	"time"

	"github.com/evalbroker/evalbroker/protocol/api"
)

func TestHistoryKeepsTenMinutesOfOneTerm(t *testing.T) {
	var h history
	began := time.Unix(1_700_000_000, 0)
	for i := range 400 {
		h.add(api.Overview{StartedAt: began, Time: began.Add(time.Duration(i) * sampleInterval), Queued: i})
	}
	if len(h.samples) != 300 || h.samples[0].Queued != 100 {
		t.Errorf("kept %d samples from number %d, want 300 from 100", len(h.samples), h.samples[0].Queued)
	}
	again := began.Add(400 * sampleInterval)
	if h.add(api.Overview{StartedAt: again, Time: again}); len(h.samples) != 1 {
		t.Errorf("%d samples span two terms", len(h.samples))
	}
}
