package registry

import (
	"reflect"
	"strings"
	"testing"

	"github.com/evalbroker/evalbroker/protocol"
)

type amounts = map[string]protocol.Amount

func expect[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func TestMatching(t *testing.T) {
	for _, c := range []struct{ worker, job, avoid, want string }{
		{"env=c", "", "", ""},
		{"env=java env=c", "env=c env=java", "", ""},
		{"env=c", "env=c env=java", "", "lacks env=java"},
		{"env=c", "env=C", "", "lacks env=C"},
		{"env=c", "Env=c", "", "lacks Env=c"},
		{"env=c", "env=c|java", "", "lacks env=c|java"},
		{"flags=a=b", "flags=a=b", "", ""},
		{"flags=a=b", "flags=a", "", "lacks flags=a"},
		{"", "hwgroup=g1", "", ""},
		{"", "hwgroup=g0|g1|g2", "", ""},
		{"", "hwgroup=g|g11", "", "lacks hwgroup=g|g11"},
		{"threads=10", "threads=10 threads=9", "", ""},
		{"threads=9", "threads=10", "", "lacks threads=10"},
		{"threads=many threads=2 threads=8", "threads=4", "", ""},
		{"threads=8", "threads=many", "", "lacks threads=many"},
		{"threads=8", "threads=-1", "", "lacks threads=-1"},
		{"threadsafe=8", "threads=1", "", "lacks threads=1"},
		{"cores=8", "cores=4", "", "lacks cores=4"},
		{"env=c", "env=c", "disk=slow", ""},
		{"disk=slow", "", "disk=slow", "is avoided for disk=slow"},
		{"", "", "hwgroup=g1|g2", "is avoided for hwgroup=g1|g2"},
		{"env=c exclusive=exam", "env=c", "", "takes only exclusive=exam"},
		{"exclusive=exam exclusive=lab", "exclusive=lab", "", ""},
		{"env=c", "exclusive=exam", "", "lacks exclusive=exam"},
	} {
		p := NewProfile(protocol.Init{HWGroup: "g1", Headers: strings.Fields(c.worker)})
		expect(t, "worker "+c.worker+", job "+c.job, p.Mismatch(strings.Fields(c.job), strings.Fields(c.avoid)), c.want)
	}
}

func TestLikeWorkersHaveEqualProfiles(t *testing.T) {
	recodex := protocol.Init{Headers: []string{"b=1", "a=1", "b=1"}, Slots: 8, Resources: amounts{"cpu": 1}}
	expect(t, "a ReCodEx worker", NewProfile(recodex), &Profile{Headers: []string{"a=1", "b=1"}, Slots: 1})
	expect(t, "a native worker", newWorker().Profile, &Profile{Slots: 3, Resources: []Resource{{"cpu", 4000, false}, {"gpu", 3000, true}, {"memory", 8000, false}}})
}

func TestAmounts(t *testing.T) {
	for _, c := range []struct {
		needs amounts
		want  []protocol.Amount
		short string
	}{
		{nil, nil, ""},
		{amounts{"memory": 8000, "cpu": 500}, []protocol.Amount{500, 0, 8000}, ""},
		{amounts{"gpu": 1001}, []protocol.Amount{0, 2000, 0}, ""},
		{amounts{"disk": 0}, []protocol.Amount{0, 0, 0}, ""},
		{amounts{"disk": 1}, nil, "disk"},
		{amounts{"cpu": 4000, "memory": 8001}, nil, "memory"},
	} {
		got, short := newWorker().Profile.Amounts(c.needs)
		expect(t, "the amounts", got, c.want)
		expect(t, "the short resource", short, c.short)
	}
}
