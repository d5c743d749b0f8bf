package catalog

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/protocol/api"
)

func TestFailuresAreGroupedByTheirLastLine(t *testing.T) {
	f := failures{groups: map[cause]*api.FailureGroup{}}
	noise := strings.Repeat("loading\r\n", 100)
	for i, message := range []string{"exit status 1: " + noise + "no key\n", "exit status 1: no key", "exit status 1: " + noise + "no disk"} {
		f.add(fmt.Sprint(i), &records.Status{State: records.Failed, Message: message})
	}
	want := []api.FailureGroup{
		{State: "failed", Message: "exit status 1: no key", Jobs: 2, Examples: []string{"0", "1"}},
		{State: "failed", Message: "exit status 1: no disk", Jobs: 1, Examples: []string{"2"}},
	}
	if got, others := f.largest(); !reflect.DeepEqual(got, want) || others != 0 {
		t.Errorf("got %+v and %d others", got, others)
	}
	for i := range 6000 {
		f.add("x", &records.Status{State: records.Failed, Message: fmt.Sprint(i)})
	}
	if got, others := f.largest(); len(got) != 50 || others != 6003-51 {
		t.Errorf("got %d groups and %d others", len(got), others)
	}
}

func TestSpread(t *testing.T) {
	var seconds []float32
	for i := 100; i > 0; i-- {
		seconds = append(seconds, float32(i))
	}
	s := spreadOf(seconds)
	if s.Min != 1 || s.Median != 50 || s.P95 != 95 || s.Max != 100 || len(s.Bins) != 20 || s.Bins[0] != 5 || s.Bins[19] != 5 {
		t.Errorf("got %+v", s)
	}
	if s := spreadOf([]float32{2, 2}); !reflect.DeepEqual(s.Bins, []int{2}) {
		t.Errorf("equal times give %+v", s)
	}
}
